description: >-
  Why SPR and BBF trail Rainbow in catch.yaml. Each method changes one or two things about one of
  that sweep's agents. Run it from the repository's root.
tasks: gym:examples.custom_environment:Catch-v0
seeds: [1, 2, 3]
cpus: 1
settings:
  preset: cpu
  serial: true
  frames: 5000
  env: {size: 40, kwargs: {cells: 10}}
  agent: {encoder: small, random_warmup: true, learning_rate: 5e-4}
  replay.warmup_steps: 1000
  eval: {episodes: 100, envs: 20, every_frames: 500, video: false}
methods:
  rainbow-shifts: {agent: {name: rainbow, shift_pixels: 2, intensity_noise: 0.05}}
  spr-no-shifts: {agent: {name: spr, shift_pixels: 0}}
  bbf-no-shifts:
    agent: {name: bbf, shift_pixels: 0, reset_every_updates: 1300, anneal_updates: 300, epsilon_decay_steps: 500}
  bbf-no-resets:
    agent: {name: bbf, last_reset_update: 0, anneal_updates: 300, epsilon_decay_steps: 500}
  bbf-neither:
    agent: {name: bbf, shift_pixels: 0, last_reset_update: 0, anneal_updates: 300, epsilon_decay_steps: 500}
  bbf-neither-no-lag:
    agent:
      name: bbf
      shift_pixels: 0
      last_reset_update: 0
      anneal_updates: 300
      epsilon_decay_steps: 500
      target_rate: 1
