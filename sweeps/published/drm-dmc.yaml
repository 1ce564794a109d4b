description: DrM beside DrQ-v2, on the hard DMC tasks that its code has settings for.
tasks: >-
  dmc:dog_stand dmc:dog_walk dmc:dog_trot dmc:dog_run dmc:humanoid_stand dmc:humanoid_walk
  dmc:humanoid_run dmc:manipulator_bring_ball dmc:acrobot_swingup_sparse
seeds: [1, 2, 3, 4]
settings: {preset: paper, agent.encoder: drqv2-cropped, frames: 30.1M, eval.every_frames: 100k}
methods:
  drm: {agent: drm}
  drqv2: {agent.noise_decay_steps: 2M}
