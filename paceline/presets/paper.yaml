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

  # Data-efficient Rainbow, with SimTPR's limit on the length of a game.
  - agent: rainbow
    set:
      frames: 100k
      agent: {encoder: der, hidden_size: 256, n_step: 20, shift_pixels: 0, random_warmup: false}
      learner: {batch_size: 32}
      replay: {capacity: 100k, samples_per_insert: 32, warmup_steps: 1600, priority_exponent: 0.5}
  - task: atari:* simulated:[A-Z]*
    set:
      frames: 400k
      env: {protocol: atari100k, grayscale: true, frame_stack: 4, action_repeat: 4}
      eval: {every_frames: 100k}
  - task: gym:*
    set: {env.action_repeat: 1}
  # The published atoms, from -10 to 10, are for Atari's clipped rewards.
  - {task: "gym:*", agent: rainbow, set: {agent: {value_min: null, value_max: null}}}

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
  - {workflow: pretrain, aux: taco, set: {learner.batch_size: 1024}}
  - {workflow: pretrain, aux: premier-taco, set: {learner.batch_size: 4096}}
  - {workflow: pretrain, aux: premier-taco, task: "metaworld:*", set: {learner.batch_size: 512}}

  # Premier-TACO's cloning, which shifts images only when it learns from scratch.
  - workflow: imitate
    set: {updates: 50k, agent: {feature_size: 100, output: linear}}
  - {workflow: imitate, encoder: finetune frozen reset, set: {agent.shift_pixels: 0}}

  # TACO's offline settings are unpublished. These are V-D4RL's, and IQL's and DT's own.
  - workflow: offline
    set: {updates: 256k, agent.learning_rate: 3e-4, eval.every_updates: 10k}
  - {workflow: offline, agent: drqv2, set: {agent: {n_step: 1, noise_decay_steps: 250k}}}
  - {agent: td3bc, set: {agent.n_step: 3}}
  - {agent: iql, set: {agent.target_rate: 0.005}}
  - agent: dt
    set: {updates: 100k, agent: {hidden_size: 128, learning_rate: 1e-4}, learner.batch_size: 64}
