description: The published settings for the agent, objective and task. Wants a GPU.
rules:
  # DrQ-v2's settings are the sections' defaults. Unlisted tasks get its medium tier.
  # `manipulator_bring_ball` is not among its tasks, and has the tier that TACO gives it.
  - set: {frames: 3.1M}
  - workflow: train
    task: >-
      dmc:cartpole_balance dmc:cartpole_balance_sparse dmc:cartpole_swingup dmc:cup_catch
      dmc:finger_spin dmc:hopper_stand dmc:pendulum_swingup dmc:walker_stand dmc:walker_walk
    set: {frames: 1.1M, agent.noise_decay_steps: 100k}
  - workflow: train
    task: dmc:humanoid_stand dmc:humanoid_walk dmc:humanoid_run dmc:manipulator_bring_ball
    set: {frames: 30.1M, agent.noise_decay_steps: 2M}
  - workflow: train
    unless_agent: sac mrq  # Their papers have one network for every task.
    task: dmc:humanoid_stand dmc:humanoid_walk dmc:humanoid_run
    set: {agent: {feature_size: 100, learning_rate: 8e-5}}
  - task: dmc:humanoid_stand dmc:humanoid_walk dmc:humanoid_run
    aux: taco
    set: {aux.feature_size: 100}
  - workflow: train
    task: dmc:walker_*
    set: {agent.n_step: 1, learner.batch_size: 512, replay.samples_per_insert: 256}
  - task: dmc:quadruped_run
    set: {replay.capacity: 100k}
  - task: metaworld:*
    set: {frames: 2.1M}
  - workflow: train
    agent: drqv2
    aux: taco spr atc
    set: {learner.batch_size: 1024, replay.samples_per_insert: 512, aux.action_encoder: true}

  # DrM. Its medium DMC tasks have DrQ-v2's settings, and so here do those that it did not run.
  - {agent: drm, task: "dmc:quadruped_walk", set: {replay.capacity: 100k}}
  - {agent: drm, task: "dmc:walker_run", set: {agent.n_step: 3}}
  - agent: drm
    task: >-
      dmc:dog_stand dmc:dog_walk dmc:dog_trot dmc:dog_run dmc:humanoid_stand dmc:humanoid_walk
      dmc:humanoid_run dmc:manipulator_bring_ball dmc:acrobot_swingup_sparse
    set: {frames: 30.1M, agent: {noise_decay_steps: 2M, most_kept_share: 0.9}}
  - agent: drm
    task: dmc:dog_stand dmc:dog_walk dmc:dog_trot dmc:dog_run
    set: {agent: {feature_size: 100, learning_rate: 8e-5}}
  - {agent: drm, task: "dmc:manipulator_bring_ball", set: {agent.learning_rate: 8e-5}}
  - agent: drm
    task: dmc:dog_stand dmc:dog_walk dmc:dog_run dmc:humanoid_run
    set: {agent.most_kept_share: 0.6}
  - agent: drm
    task: metaworld:*
    set:
      agent:
        n_step: 10
        discount: 0.97
        critic_layer_norm: true
        critic_dropout: 0.01
        most_kept_share: 0.95
        exploitation_weight: 0.5
        exploitation_sharpness: null
  - agent: drm
    task: metaworld:sweep-into
    set: {agent: {most_kept_share: 0.9, exploitation_weight: 0.6}}

  # Data-efficient Rainbow, with SimTPR's limit on the length of a game.
  - agent: rainbow
    set:
      frames: 100k
      agent: {encoder: der, hidden_size: 256, n_step: 20, shift_pixels: 0, random_warmup: false}
      learner: {batch_size: 32}
      replay: {capacity: 100k, samples_per_insert: 32, warmup_steps: 1600, priority_exponent: 0.5}
  - agent: spr
    set:
      agent:
        encoder: nature
        n_step: 10
        noisy_std: 0.5
        encoder_gradient_scale: 0.7071067811865476
        shift_pixels: 4
        intensity_noise: 0.05
        random_warmup: true
      replay: {samples_per_insert: 64, warmup_steps: 2000}
  # BBF's headline has eight updates a step. Its released config has two: samples_per_insert 64.
  - agent: bbf
    set:
      agent:
        encoder: impala-x4
        hidden_size: 2048
        shared_hidden: true
        noisy_std: 0
        encoder_gradient_scale: 1
        epsilon_decay_steps: 2001
        transition_batch_norm: false
        target_rate: 0.005
        acts_with_target: true
        weight_decay: 0.1
        max_gradient_norm: null
      replay: {samples_per_insert: 256, importance_start: 0.5, importance_end: 0.5}
  - task: atari:* simulated:[A-Z]*
    set:
      frames: 400k
      env: {protocol: atari100k, grayscale: true, frame_stack: 4, action_repeat: 4}
      eval: {every_frames: 100k}
  - {task: "atari:*", agent: spr, set: {eval: {episodes: 100, every_frames: 400k, at_start: false}}}
  - task: gym:* robot:*
    set: {env.action_repeat: 1}
  - task: robot:*
    set: {env: {proprio: true, frame_stack: 1}}
  - task: libero:*
    set:
      env: {size: 128, proprio: true, frame_stack: 1, action_repeat: 1}
      agent: {field_size: 64, text_encoder: "transformers:google-bert/bert-base-cased"}
      eval: {episodes: 20, envs: 1, at_start: false, every_updates: 10k}
  # The published atoms, from -10 to 10, are for Atari's clipped rewards.
  - {task: "gym:*", agent: rainbow, set: {agent: {value_min: null, value_max: null}}}

  # MR.Q has one configuration for every suite.
  - agent: mrq
    set:
      frames: 1M
      agent:
        encoder: mrq
        vector_encoder: mrq
        field_size: 512
        hidden_size: 512
        n_step: 3
        learning_rate: 3e-4
      learner: {batch_size: 256}
      replay:
        capacity: 1M
        samples_per_insert: 256
        warmup_steps: 10k
        priority_exponent: 0.4
        importance_start: 0
        importance_end: 0
  - agent: mrq
    given: agent.debiased=true
    set:
      agent: {field_size: 750, model_hidden_size: 750, encoder_learning_rate: 3e-4, weight_decay: 0.01}
  - agent: mrq
    task: atari:*
    set: {frames: 10M, env.protocol: mrq, agent.epsilon: 0.001, eval.every_frames: 400k}

  # SAC from pixels has DrQ's settings, and from states those of Yarats and Kostrikov's pytorch_sac.
  - agent: sac
    set:
      frames: 1M
      agent: {encoder: drq, n_step: 1, learning_rate: 1e-3, views: 2}
      learner: {batch_size: 512}
      replay: {capacity: 100k, samples_per_insert: 512, warmup_steps: 1000}
  - {agent: sac, aux: none, set: {agent.vector_encoder: raw}}
  - agent: sac
    observes: states
    set:
      env: {action_repeat: 1}
      agent: {learning_rate: 1e-4, log_std_min: -5, actor_every_updates: 1, target_rate: 0.005}
      learner: {batch_size: 1024}
      replay: {capacity: 1M, samples_per_insert: 1024, warmup_steps: 5000}
  - {agent: mrq sac, observes: states, set: {env.frame_stack: 1}}

  # Beyond The Rainbow makes one update for each 64 steps.
  - agent: btr
    set:
      frames: 200M
      agent: {encoder: btr, hidden_size: 512, discount: 0.997, shift_pixels: 0, random_warmup: false}
      replay:
        capacity: 1048576
        samples_per_insert: 4
        warmup_steps: 200k
        priority_exponent: 0.2
        importance_start: 0.2
        importance_end: 0.2
      eval: {episodes: 100, every_frames: 1M, at_start: false}
  - {agent: btr, task: "atari:*", set: {env.protocol: btr}}

  # R2D2 holds 100k sequences, which start 40 steps apart, and draws each 0.8 times.
  - agent: r2d2
    set:
      frames: 10G
      agent:
        encoder: nature
        hidden_size: 512
        advantage_bias: false
        n_step: 5
        discount: 0.997
        shift_pixels: 0
        random_warmup: false
      actor: {count: 16, envs: 16}
      learner: {batch_size: 64}
      replay:
        capacity: 4M
        samples_per_insert: 0.02
        warmup_steps: 200k
        chunk_steps: 80
        priority_exponent: 0.9
        importance_start: 0.6
        importance_end: 0.6
      weights: {publish_every_updates: 5}
      eval: {every_frames: 50M, at_start: false}
  - {agent: r2d2, task: "atari:*", set: {env.protocol: r2d2}}

  # Nothing is known of the units of a user's task, nor that noisy layers will try its every action.
  - task: gym:* robot:*
    set: {agent: {normalise_observations: true, normalise_rewards: true}}
  - {task: "gym:*", agent: rainbow, set: {agent: {random_warmup: true, train_epsilon: 0.01}}}
  # MR.Q and SAC were published on Gymnasium's five walkers, which they take as they come.
  - task: gym:Ant-v? gym:HalfCheetah-v? gym:Hopper-v? gym:Humanoid-v? gym:Walker2d-v?
    agent: mrq sac
    observes: states
    set: {agent: {normalise_observations: false, normalise_rewards: false}}
  - task: gym:*
    unless_task: gym:Ant-v? gym:HalfCheetah-v? gym:Hopper-v? gym:Humanoid-v? gym:Walker2d-v?
    agent: sac
    set: {agent.vector_encoder: standardised}

  - workflow: train imitate offline
    aux: simtpr rssm
    set: {aux: {batch_size: 64, learning_rate: 3e-4}}

  # Pretraining: as Premier-TACO does it, and on Atari as SimTPR does.
  - workflow: pretrain
    set: {updates: 100k, agent.encoder_trunk: 100, learner.batch_size: 640}
  - workflow: pretrain
    task: atari:*
    set:
      updates: 234k
      agent: {encoder: simtpr, encoder_trunk: null, learning_rate: 3e-4, intensity_noise: 0.05}
  - {workflow: pretrain, aux: simtpr rssm, set: {learner.batch_size: 64}}
  - {workflow: pretrain, aux: simtpr, set: {agent.learning_rate: 3e-4}}
  - {workflow: pretrain, aux: atc inverse-dynamics, set: {learner.batch_size: 320}}
  - {workflow: pretrain, aux: spr, set: {learner.batch_size: 128}}
  - {workflow: pretrain, aux: td3bc, set: {aux.width: 1024}}
  - {workflow: pretrain, aux: taco, set: {learner.batch_size: 1024}}
  - {workflow: pretrain, aux: premier-taco, set: {learner.batch_size: 4096}}
  - {workflow: pretrain, aux: premier-taco, task: "metaworld:*", set: {learner.batch_size: 512}}

  # Premier-TACO's cloning, which shifts images only when it learns from scratch.
  - {workflow: imitate, set: {updates: 50k}}
  - {workflow: imitate, agent: bc, set: {agent: {feature_size: 100, output: linear}}}
  - {workflow: imitate, encoder: finetune frozen reset, set: {agent.shift_pixels: 0}}

  - {agent: historypolicy, set: {agent.position_base: 10}}
  - {agent: historypolicy, task: "libero:*", set: {agent.colour_jitter: 0.3}}
  # LIBERO's ResNet-T. 2,000 updates are about its 50 epochs of five demonstrations.
  - agent: transformercloning
    set:
      updates: 2000
      learner: {batch_size: 32}
      agent:
        encoder: resnet-film
        history_steps: 10
        mixture_modes: 5
        shift_pixels: 4
        weight_decay: 1e-4
        learning_rate_schedule: cosine
        learning_rate_end_share: 0.1
  - agent: prise
    set:
      updates: 230k
      learner: {batch_size: 512}
      agent: {encoder_trunk: null, field_size: 64, shift_pixels: 4}
      eval: {every_updates: 230k, at_start: false}
  - {workflow: pretrain, agent: prise, set: {updates: 200k}}
  - task: libero:*
    agent: prise
    set:
      agent:
        encoder: resnet-film
        text_encoder: "transformers:google-bert/bert-base-uncased"
        history_steps: 10
        mixture_modes: 5
        decoder_weight: 0.01
  - {task: "metaworld:*", agent: prise, set: {agent.shift_pixels: 2, eval.episodes: 20}}
  # FLARE's widths are unpublished.
  - agent: flare
    set:
      updates: 80k
      learner: {batch_size: 1024}
      eval: {every_updates: 10k}
      agent:
        encoder: transformers:google/siglip2-base-patch16-256
        patch_tokens: true
        encoder_trunk: 768
        field_size: 768
        width: 768
        heads: 12
        layers: 8
        alignment_layer: 6
        weight_decay: 1e-5
        learning_rate_schedule: cosine
        learning_rate_warmup_updates: 4000
  # TraceVLA tunes all of OpenVLA-7B at 1e-5. This is OpenVLA's rate for LoRA.
  - agent: tracevla
    set:
      learner: {batch_size: 1024, rank_states: 32}
      eval: {every_updates: 10k}
      agent:
        backbone: transformers:HuggingFaceTB/SmolVLM-256M-Instruct
        backbone_pixels: 256
        learning_rate: 5e-4

  # TACO's offline settings are unpublished. These are V-D4RL's, and IQL's and DT's own.
  - workflow: offline
    set: {updates: 256k, agent.learning_rate: 3e-4, eval.every_updates: 10k}
  - {workflow: offline, agent: drqv2, set: {agent: {n_step: 1, noise_decay_steps: 250k}}}
  - {agent: td3bc, set: {agent.n_step: 3}}
  - {agent: iql, set: {agent.target_rate: 0.005}}
  - agent: dt
    set: {updates: 100k, agent: {hidden_size: 128, learning_rate: 1e-4}, learner.batch_size: 64}
