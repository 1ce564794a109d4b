description: >-
  PRISE on LIBERO-90, and five-shot on LIBERO-Long. It needs LIBERO's demonstrations in the working
  directory, as libero/SUITE.
stages:
  ninety:
    command: import
    tasks: libero:libero_90
    settings: {source: libero/libero_90}
  skills:
    command: pretrain
    settings: {preset: paper, data: $ninety, agent: prise}
  multi-task:
    command: imitate
    tasks: libero:libero_90
    seeds: [1, 2, 3, 4]
    settings:
      preset: paper
      data: $ninety
      init_from: $skills
      updates: 30k
      agent: {name: prise, tune_decoder: false}
  demos:
    command: import
    tasks: set:libero-unseen
    settings: {source: libero/libero_10}
  few-shot:
    command: imitate
    tasks: set:libero-unseen
    seeds: [1, 2, 3, 4]
    settings: {preset: paper, data: $demos, demos: 5}
    methods:
      prise:
        agent: prise
        init_from: $skills
        updates: 30k
        learner.batch_size: 64
        eval.every_updates: 2000
      cloning: {agent: bc-transformer}
