description: Each imitation agent under the cpu preset, on four tasks that it was not tuned on.
tasks: metaworld:button-press-topdown metaworld:coffee-push metaworld:sweep-into metaworld:box-close
stages:
  demos:
    command: collect
    settings: {preset: cpu, policy: scripted, episodes: 25, env.max_episode_frames: 200}
  policies:
    command: imitate
    seeds: [1, 2, 3]
    cpus: 1
    settings: {preset: cpu, data: $demos, eval: {every_updates: 4000, video: false}}
    methods:
      cloning: {agent: bc}
      bc-transformer: {agent: bc-transformer}
      prise: {agent: prise}
      tracevla: {agent: tracevla}
      flare: {agent: flare}
