description: >-
  NOT RUN. Squint's eight SO-101 tasks, under `fast`, which on a GPU has that paper's settings. Start it in a checkout of
  Squint's repository, whose package `envs` registers the tasks. Unlike the authors', this critic has two hidden layers
  and learns by HL-Gauss in place of C51, and colours are not jittered.
tasks:
  - maniskill:envs:SO101ReachCube-v1
  - maniskill:envs:SO101ReachCan-v1
  - maniskill:envs:SO101LiftCube-v1
  - maniskill:envs:SO101LiftCan-v1
  - maniskill:envs:SO101PlaceCube-v1
  - maniskill:envs:SO101PlaceCan-v1
  - maniskill:envs:SO101StackCube-v1
  - maniskill:envs:SO101StackCan-v1
seeds: [1, 2, 3, 4, 5]
settings:
  preset: fast
  agent: sac
  learner.device: cuda
  env:
    cameras: [base_camera.rgb]  # The tasks need the segmentation to paint their background, and the agent must not see it.
    kwargs: {obs_mode: rgb+segmentation, domain_randomization: true}
