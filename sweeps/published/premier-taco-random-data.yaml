description: >-
  Premier-TACO pretrained on random actions, on exploratory data, and not at all. With the --out of
  premier-taco-dmc.yaml, it reuses that sweep's teachers, experts and encoder.
stages:
  teachers:
    tasks: set:dmc-pretrain
    settings: {preset: paper, replay.capacity: 500k}  # The last 1,000 episodes.
  replays: {command: export, tasks: set:dmc-pretrain, settings: {source: $teachers}}
  random-actions:
    command: collect
    tasks: set:dmc-pretrain
    cpus: 8
    settings: {preset: paper, policy: random, episodes: 1000}
  encoders:
    command: pretrain
    settings: {preset: paper, objective: premier-taco}
    methods:
      premier-taco: {data: $replays}
      random-data: {data: $random-actions}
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
      premier-taco: {encoder: $encoders/premier-taco}
      random-data: {encoder: $encoders/random-data}
      scratch:
