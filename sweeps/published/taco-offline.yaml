description: >-
  TACO's offline table. Its data and settings are unreleased. Here a middling policy is one trained
  for 200k frames, and full-replay data is all 500k steps of a run.
tasks: dmc:hopper_hop dmc:cheetah_run dmc:walker_run dmc:quadruped_run
seeds: [1, 2, 3, 4, 5, 6]
stages:
  online:
    seeds: [0]
    settings: {preset: paper, aux: taco, replay.capacity: 500k}
    methods:
      full: {frames: 1M}
      middling: {frames: 200k}
  medium-data:
    command: collect
    seeds: []
    settings: {policy: $online/middling, episodes: 200, noise: 0.1}
    by_task:
      dmc:quadruped_run: {episodes: 1000}
  medium-replay-data: {command: export, seeds: [], settings: {source: $online/middling}}
  full-replay-data: {command: export, seeds: [], settings: {source: $online/full}}
  medium:
    command: offline
    settings: {preset: paper, data: $medium-data}
    methods:
      td3bc: {agent: td3bc}
      td3bc+taco: {agent: td3bc, aux: taco}
      cql: {agent: cql}
      cql+taco: {agent: cql, aux: taco}
      iql: {agent: iql}
      bc: {agent: bc}
      dt: {agent: dt}
  medium-replay:
    command: offline
    settings: {preset: paper, data: $medium-replay-data}
    methods:
      td3bc: {agent: td3bc}
      td3bc+taco: {agent: td3bc, aux: taco}
      cql: {agent: cql}
      cql+taco: {agent: cql, aux: taco}
      iql: {agent: iql}
      bc: {agent: bc}
      dt: {agent: dt}
  full-replay:
    command: offline
    settings: {preset: paper, data: $full-replay-data}
    methods:
      td3bc: {agent: td3bc}
      td3bc+taco: {agent: td3bc, aux: taco}
      cql: {agent: cql}
      cql+taco: {agent: cql, aux: taco}
      iql: {agent: iql}
      bc: {agent: bc}
      dt: {agent: dt}
