description: Small images and networks that learn on a laptop.
extends: paper
rules:
  - set:
      replay: {capacity: 100k}
      weights: {publish_every_updates: 20}
  - task: dmc:* metaworld:* simulated:[a-z]*
    set:
      frames: 80k
      env: {size: 48, grayscale: true, action_repeat: 4, render: draft}
  - task: metaworld:*
    set: {env.grayscale: false}  # Goals differ from objects by colour.
  - task: libero:*
    set: {env: {size: 48, render: draft}, agent.text_encoder: bytes}
  - {task: "robot:*", set: {env.size: 48}}
  - task: gym:*
    set: {frames: 25k, env.size: 48}
  - unless_agent: rainbow
    set:
      agent: {encoder: small, hidden_size: 256, learning_rate: 5e-4, shift_pixels: 2}
      learner: {batch_size: 64}
      eval: {episodes: 5}
  - agent: drqv2
    set:
      agent:
        feature_size: 50
        n_step: 3
        noise_decay_steps: 8000
        action_penalty: 1e-3
        critic_layer_norm: true
      replay: {samples_per_insert: 32, warmup_steps: 1000}
  - {agent: drm, set: {agent.perturb_every_updates: 2500}}
  - agent: spr
    set:
      agent: {encoder: der, hidden_size: 256, encoder_gradient_scale: 1}
      replay: {samples_per_insert: 32}
  - {agent: bbf, set: {agent: {hidden_size: 512, reset_every_updates: 20k, anneal_updates: 5000}}}
  - task: gym:*
    agent: spr
    set: {agent: {encoder: small, shift_pixels: 2}}
  - {task: "gym:*", agent: bbf, set: {agent: {reset_every_updates: 5000, anneal_updates: 1250}}}
  - agent: mrq
    set:
      agent:
        latent_size: 128
        model_hidden_size: 128
        action_code_size: 32
        hidden_size: 128
        field_size: 128
        model_steps: 3
        learning_rate: 1e-3
        encoder_learning_rate: 1e-3
        target_every_updates: 50
      replay: {samples_per_insert: 32, warmup_steps: 1000}
  - agent: sac
    set:
      agent:
        n_step: 3
        views: 1
        learning_rate: 1e-3
        actor_every_updates: 2
        target_rate: 0.02
        critic_layer_norm: true
      replay: {samples_per_insert: 32, warmup_steps: 1000}
  - agent: btr
    set:
      agent:
        encoder: btr-small
        hidden_size: 128
        discount: 0.99
        shift_pixels: 0
        epsilon_decay_steps: 1000
        target_every_updates: 50
        eval_epsilon: 0.001
      learner: {batch_size: 32}
      replay: {samples_per_insert: 16, warmup_steps: 1000}
  - agent: r2d2
    set:
      agent:
        hidden_size: 64
        field_size: 64
        discount: 0.99
        shift_pixels: 0
        sequence_steps: 40
        burn_in_steps: 20
        sequence_every_steps: 20
        learning_rate: 2e-3
        target_every_updates: 25
      actor: {count: 2, envs: 4}
      learner: {batch_size: 16}
      replay: {samples_per_insert: 1, warmup_steps: 1000, chunk_steps: 32}
  - {agent: mrq btr r2d2, task: "atari:* simulated:[A-Z]*", set: {frames: 400k, eval.every_frames: 100k}}
  - {agent: btr r2d2, task: "gym:*", set: {eval: {every_frames: 5000, at_start: true}}}
  - {aux: taco, set: {aux: {hidden_size: 256, feature_size: 50}}}
  - {aux: premier-taco, set: {aux.hidden_size: 256}}
  - {aux: comparison, set: {aux.width: 128}}
  - {aux: simtpr rssm, set: {aux.sequence_states: 5}}
  - {aux: simtpr, set: {aux: {width: 128, heads: 4, shift_pixels: 2}}}
  - {workflow: train imitate offline, aux: simtpr rssm, set: {aux.batch_size: 16}}

  - workflow: pretrain
    set: {updates: 6000, learner: {batch_size: 128, rank_every_updates: 250}}
  - {workflow: pretrain, aux: simtpr rssm spr, set: {updates: 2000, learner.batch_size: 32}}
  # At 5e-4 half of the projector's live units die in the first updates, which caps the rank.
  - {workflow: pretrain, aux: simtpr, set: {aux.width: 256, agent.learning_rate: 1e-4}}
  - workflow: imitate
    set: {updates: 2000, eval: {episodes: 20, every_updates: 1000, at_start: false}}
  - {workflow: offline, set: {updates: 8000, eval.every_updates: 2000}}
  - {workflow: offline, agent: drqv2, set: {agent.noise_decay_steps: 4000}}
  - agent: dt
    set:
      agent: {hidden_size: 128, context_steps: 10, warmup_updates: 500}
      learner: {batch_size: 16}
  - agent: transformerpolicy
    set:
      updates: 2000
      learner: {rank_states: 640}
      agent:
        encoder_trunk: null
        patch_tokens: false
        field_size: 64
        width: 64
        heads: 4
        layers: 2
        learning_rate: 1e-3
        learning_rate_warmup_updates: 100
        learning_rate_schedule: cosine
  # A mixture's likelihood takes several times as many updates to fit as one action's error.
  - {agent: historypolicy, set: {agent: {history_steps: 2, dropout: 0, mixture_modes: 0}}}
  - agent: prise
    set:
      updates: 2500
      agent:
        layers: 1
        history_steps: 1  # Its frames are stacked already.
        model_steps: 1
        codeless_weight: 10
        code_share: 0.7
        vocabulary_size: 20
        max_token_steps: 2
      eval: {every_updates: 2500}
  - agent: flare
    set:
      updates: 4000  # A noisy action gives much of the answer away, so perception learns slowly.
      agent:
        tokens_per_field: 2
        fusion_layers: 0
        embedding_tokens: 2
        alignment_layer: 2
        chunk_steps: 4
        play_steps: 2
      eval: {every_updates: 2000}
  - agent: tracevla
    set:
      agent:
        backbone: small
        tokens_per_field: 2
        action_bins: 7  # Bins share nothing, so a few demonstrations can fill only a few.
        trace_dropout: 0.5
        trace_steps: 4
        grid_side: 24
        search_every_steps: 10
        retry_steps: 2
  - {workflow: probe, set: {probe: {max_steps: 20k, epochs: 30}}}
