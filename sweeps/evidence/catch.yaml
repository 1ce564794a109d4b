description: >-
  SPR and BBF beside Rainbow, on the example's Catch with 10 × 10 cells. All have one encoder, one
  learning rate, one warm-up and an update a step. BBF resets twice. Run it from the repository's root.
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
  rainbow:
  spr: {agent: spr}
  bbf: {agent: {name: bbf, reset_every_updates: 1300, anneal_updates: 300, epsilon_decay_steps: 500}}
