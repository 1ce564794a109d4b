description: >-
  Premier-TACO's five-shot experiment on LIBERO. It needs LIBERO's demonstrations in the working
  directory, as libero/SUITE. The loss on all fields' joined features, and the batch, are our choice.
stages:
  ninety:
    command: import
    tasks: libero:libero_90
    settings: {source: libero/libero_90}
  encoders:
    command: pretrain
    settings: {preset: paper, data: $ninety, agent.encoder: resnet-film, learner.batch_size: 512}
    methods:
      premier-taco: {objective: premier-taco}
      multi-task-cloning: {objective: bc}
  demos:
    command: import
    tasks: set:libero-unseen
    settings: {source: libero/libero_10}
  few-shot:
    command: imitate
    tasks: set:libero-unseen
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos, demos: 5, agent: bc-transformer}
    methods:
      premier-taco: {encoder: $encoders/premier-taco}
      multi-task-cloning: {encoder: $encoders/multi-task-cloning}
      scratch:
