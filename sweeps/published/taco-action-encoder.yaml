description: >-
  TACO with and without its action representation. The paper's text names three of the four tasks,
  and walker_run is our choice.
tasks: dmc:quadruped_run dmc:reacher_hard dmc:hopper_hop dmc:walker_run
seeds: [1, 2, 3, 4, 5, 6]
settings: {preset: paper, agent.encoder: drqv2-cropped, frames: 1M}
methods:
  taco: {aux: taco}
  no-action-encoder: {aux: {name: taco, action_encoder: false}}
  drqv2:
