description: SAC as CURL ran it, with random crops and a contrastive loss.
extends: drq
agent: sac
rules:
  - set:
      env: {size: 100}
      agent:
        encoder: curl
        crop_pixels: 8
        shift_pixels: 8
        views: 1
        contrastive: true
        trunk_tanh: false
        temperature_learning_rate: 1e-4
        temperature_beta: 0.5
        encoder_target_rate: 0.05
      learner: {batch_size: 128}
      replay: {samples_per_insert: 128}
