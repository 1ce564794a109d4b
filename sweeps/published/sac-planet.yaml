description: DrQ, CURL and SAC from states, on the six DMC tasks of PlaNet's benchmark, for 500k frames.
tasks: >-
  dmc:cartpole_swingup dmc:cheetah_run dmc:cup_catch dmc:finger_spin dmc:reacher_easy dmc:walker_walk
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
settings: {agent: sac, frames: 500k}
methods:
  drq: {preset: drq, agent.encoder: drq-cropped}
  curl: {preset: curl, agent.encoder: curl-cropped}
  sac-states: {preset: paper, env.pixels: false}
