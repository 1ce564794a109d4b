description: Small images and networks that learn on a laptop.
extends: paper
rules:
  - set:
      replay: {capacity: 100k}
      weights: {publish_every_updates: 20}
  - task: dmc:* metaworld:*
    set:
      frames: 80k
      env: {size: 48, grayscale: true, action_repeat: 4, render: draft}
  - task: metaworld:*
    set: {env.grayscale: false}  # Goals differ from objects by colour.
  - task: gym:*
    set: {frames: 25k, env.size: 48}
  - agent: drqv2
    set:
      agent:
        encoder: small
        hidden_size: 256
        feature_size: 50
        n_step: 3
        learning_rate: 5e-4
        shift_pixels: 2
        noise_decay_steps: 8000
        action_penalty: 1e-3
        critic_layer_norm: true
      learner: {batch_size: 64}
      replay: {samples_per_insert: 32, warmup_steps: 1000}
      eval: {episodes: 5}
  - aux: taco
    set: {aux: {hidden_size: 256, feature_size: 50}}
  - aux: simtpr
    set: {aux: {batch_size: 16, sequence_states: 5, width: 128, heads: 4, shift_pixels: 2}}
