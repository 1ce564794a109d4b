description: >-
  Premier-TACO and TACO, pretrained on Meta-World at several batch sizes. The paper's text compares
  the first at 512 with the second at 4,096; the sizes between, and the ten pretraining tasks, are
  our choice.
stages:
  noisy:
    command: collect
    tasks: set:metaworld-pretrain
    cpus: 8
    settings: {preset: paper, policy: scripted, noise: 0.3, episodes: 1000}
  encoders:
    command: pretrain
    settings: {preset: paper, data: $noisy, learner.batch_size: [512, 1024, 2048, 4096]}
    methods:
      premier-taco: {objective: premier-taco}
      taco: {objective: taco}
  demos:
    command: collect
    tasks: set:metaworld-unseen
    settings: {preset: paper, policy: scripted, episodes: 20}
  few-shot:
    command: imitate
    tasks: set:metaworld-unseen
    seeds: [1, 2, 3, 4]
    methods: $encoders
    settings: {preset: paper, data: $demos, demos: 5, encoder: $encoders}
