description: PRISE's five-shot table on Meta-World, after pretraining on the other 45 tasks.
stages:
  experts:
    command: collect
    tasks: set:metaworld-prise-pretrain
    settings: {preset: paper, policy: scripted, episodes: 100, env: {proprio: true, action_repeat: 1}}
  skills:
    command: pretrain
    settings: {preset: paper, data: $experts, agent: prise}
    methods:
      prise:
      no-bpe: {agent.vocabulary_size: 10}
  demos:
    command: collect
    tasks: set:metaworld-prise-unseen
    settings: {preset: paper, policy: scripted, episodes: 20, env: {proprio: true, action_repeat: 1}}
  few-shot:
    command: imitate
    tasks: set:metaworld-prise-unseen
    seeds: [1, 2, 3, 4]
    settings:
      preset: paper
      data: $demos
      demos: 5
      updates: 30k
      learner.batch_size: 256
      eval: {episodes: 20, every_updates: 2000}
    methods:
      prise: {agent: prise, init_from: $skills/prise}
      no-bpe: {agent: prise, init_from: $skills/no-bpe}
      cloning: {agent: bc}
