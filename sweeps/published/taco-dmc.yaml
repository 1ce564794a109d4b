description: >-
  TACO's nine DMC tasks at 1M frames, with DrQ-v2 at its own batch size and at TACO's. DrQ and CURL
  have DrQ-v2's action repeat, which is our assumption. CURL crops larger frames, so a report keeps
  it apart.
tasks: >-
  dmc:quadruped_run dmc:hopper_hop dmc:walker_run dmc:quadruped_walk dmc:cheetah_run
  dmc:finger_turn_hard dmc:acrobot_swingup dmc:reacher_hard dmc:reach_duplo
seeds: [1, 2, 3, 4, 5, 6]
settings: {preset: paper, agent.encoder: drqv2-cropped, frames: 1M}
methods:
  taco: {aux: taco}
  drqv2:
  drqv2-batch-1024: {learner.batch_size: 1024, replay.samples_per_insert: 512}
  drq: {preset: drq, agent.encoder: drq-cropped, env.action_repeat: 2}
  sac-curl: {preset: curl, agent.encoder: curl-cropped, env.action_repeat: 2}
