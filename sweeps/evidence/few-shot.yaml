description: Premier-TACO on ten Meta-World tasks, then five-shot cloning of two others.
stages:
  noisy:
    command: collect
    tasks: set:metaworld-pretrain
    settings: {preset: cpu, policy: scripted, noise: 0.3, episodes: 30, env.max_episode_frames: 200}
  encoder:
    command: pretrain
    seeds: [1, 2, 3]
    settings: {preset: cpu, data: $noisy, objective: premier-taco}
  demos:
    command: collect
    tasks: metaworld:hand-insert metaworld:disassemble
    settings: {preset: cpu, policy: scripted, episodes: 10, env.max_episode_frames: 200}
  few-shot:
    command: imitate
    tasks: metaworld:hand-insert metaworld:disassemble
    seeds: [1, 2, 3]
    settings: {preset: cpu, data: $demos, demos: 5}
    methods:
      premier-taco: {encoder: $encoder}
      scratch:
