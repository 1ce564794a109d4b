description: Free-running, in the style of Ape-X. Actors never wait for updates.
extends: paper
rules:
  - set:
      actor: {count: 8, envs: 4}
      replay: {samples_per_insert: null, shards: 2, chunk_steps: 64}
      eval: {every_frames: 1M, at_start: false}
  - task: dmc:* metaworld:*
    set: {env.render: fast}
  - agent: rainbow
    set:
      frames: 50M
      agent:
        encoder: nature
        hidden_size: 512
        n_step: 3
        noisy_std: 0
        actor_epsilons: true
        optimizer: rmsprop
        learning_rate: 6.25e-5
        optimizer_epsilon: 1.5e-7
        max_gradient_norm: 40
        target_every_updates: 2500
      learner: {batch_size: 512}
      replay: {capacity: 2M, warmup_steps: 50k, priority_exponent: 0.6, importance_end: 0.4}
