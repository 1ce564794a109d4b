description: DR.Q beside MR.Q on 12 DMC tasks, from pixels. Their authors' runs average 501 and 395.
tasks: >-
  dmc:acrobot_swingup dmc:dog_run dmc:dog_stand dmc:dog_trot dmc:dog_walk dmc:hopper_hop
  dmc:hopper_stand dmc:humanoid_run dmc:quadruped_run dmc:quadruped_walk dmc:reacher_hard
  dmc:walker_run
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
settings: {preset: paper, agent: {name: mrq, encoder: mrq-cropped}}
methods:
  dr-q: {agent.debiased: true}
  mrq:
