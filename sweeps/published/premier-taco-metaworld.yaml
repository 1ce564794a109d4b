description: Premier-TACO's five-shot table on Meta-World. The ten pretraining tasks are our choice.
stages:
  noisy:
    command: collect
    tasks: set:metaworld-pretrain
    cpus: 8
    settings: {preset: paper, policy: scripted, noise: 0.3, episodes: 1000}
  encoder:
    command: pretrain
    settings: {preset: paper, data: $noisy, objective: premier-taco}
  demos:
    command: collect
    tasks: set:metaworld-unseen
    settings: {preset: paper, policy: scripted, episodes: 20}
  few-shot:
    command: imitate
    tasks: set:metaworld-unseen
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos, demos: 5}
    methods:
      premier-taco: {encoder: $encoder}
      scratch:
