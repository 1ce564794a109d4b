description: BTR, MR.Q and R2D2 on the example's Catch with 10 × 10 cells. Run it from the repository's root.
tasks: gym:examples.custom_environment:Catch-v0
seeds: [1, 2, 3]
cpus: 1
settings:
  preset: cpu
  frames: 10k
  env: {size: 40, kwargs: {cells: 10}}
  eval: {episodes: 100, envs: 20, every_frames: 2500, video: false}
methods:
  btr: {agent: btr, actors: 1}
  mrq: {agent: mrq, serial: true, frames: 15k}
  r2d2: {agent: r2d2, serial: true, frames: 25k}
