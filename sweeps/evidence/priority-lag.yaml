description: >-
  Rainbow on the example's Catch through Ray, with fresh priorities and with the stalest that the default
  bound allows. It draws as far ahead as a GPU's learner would. Run it from the repository's root.
tasks: gym:examples.custom_environment:Catch-v0
seeds: [1, 2, 3, 4, 5]
cpus: 1
settings:
  preset: cpu
  actors: 1
  frames: 5000
  env: {size: 40, kwargs: {cells: 10}}
  agent: {encoder: small, random_warmup: true, learning_rate: 5e-4}
  learner.prefetch_batches: 64
  replay.warmup_steps: 1000
  eval: {episodes: 100, envs: 20, workers: 1, every_frames: 500, video: false}
methods:
  fresh: {replay.max_priority_lag_updates: 0}
  bounded: {replay.max_priority_lag_updates: 64}
