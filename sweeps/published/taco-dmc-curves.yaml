description: >-
  TACO's learning curves on its nine DMC tasks. The paper runs each for two or three million
  frames, and this runs all for three.
tasks: >-
  dmc:quadruped_run dmc:hopper_hop dmc:walker_run dmc:quadruped_walk dmc:cheetah_run
  dmc:finger_turn_hard dmc:acrobot_swingup dmc:reacher_hard dmc:reach_duplo
seeds: [1, 2, 3, 4, 5, 6]
settings: {preset: paper, agent.encoder: drqv2-cropped, frames: 3M}
methods:
  taco: {aux: taco}
  drqv2:
