description: >-
  Premier-TACO's few-shot table on DMC. The paper gives shares of its experts' returns; the experts
  here are in the report too.
stages:
  teachers:
    tasks: set:dmc-pretrain
    settings: {preset: paper, replay.capacity: 500k}  # The last 1,000 episodes.
  replays: {command: export, tasks: set:dmc-pretrain, settings: {source: $teachers}}
  encoder:
    command: pretrain
    settings: {preset: paper, data: $replays, objective: premier-taco}
  experts:
    tasks: set:dmc-unseen-task set:dmc-unseen-body
    settings: {preset: paper}
  demos:
    command: collect
    tasks: set:dmc-unseen-task set:dmc-unseen-body
    settings: {policy: $experts, episodes: 100}
  few-shot:
    command: imitate
    tasks: set:dmc-unseen-task set:dmc-unseen-body
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos, demos: 20}
    by_task:
      dmc:humanoid_walk: {demos: 100}
      dmc:dog_trot: {demos: 100}
    methods:
      premier-taco: {encoder: $encoder}
      scratch:
