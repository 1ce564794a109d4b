description: >-
  PRISE, FLARE and TraceVLA beside cloning, and each without its defining part, from five scripted
  demonstrations. All make 2,000 updates on batches of 32.
tasks: metaworld:disassemble metaworld:hammer
stages:
  demos:
    command: collect
    settings: {preset: cpu, policy: scripted, episodes: 5, env.max_episode_frames: 200}
  policies:
    command: imitate
    seeds: [1, 2, 3]
    settings:
      preset: cpu
      data: $demos
      updates: 2000
      learner.batch_size: 32
      eval: {every_updates: 2000, video: false}
    methods:
      cloning: {agent: bc}
      prise: {agent: prise}
      prise-no-bpe: {agent: {name: prise, vocabulary_size: 10}}
      flare: {agent: flare}
      flare-no-alignment: {agent: {name: flare, alignment_weight: 0}}
      tracevla: {agent: tracevla}
      tracevla-no-traces: {agent: {name: tracevla, traces: 0}}
