description: >-
  TACO against other objectives on its backbone. The authors' versions of those are unreleased. K is
  3 on every task, as in TACO's code, so DRIML differs from TACO on all five.
tasks: dmc:quadruped_run dmc:walker_run dmc:hopper_hop dmc:reacher_hard dmc:acrobot_swingup
seeds: [1, 2, 3, 4, 5, 6]
settings: {preset: paper, agent.encoder: drqv2-cropped, frames: 1M}
methods:
  taco: {aux: taco}
  spr: {aux: spr}
  atc: {aux: atc}
  driml: {aux: driml}
  drqv2:
