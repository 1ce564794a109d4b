description: Offline RL on the whole replay of a run of cartpole.yaml, which must be in runs/cartpole.
tasks: dmc:cartpole_balance
stages:
  replay:
    command: export
    settings: {source: runs/cartpole/dmc-cartpole_balance/taco/seed-1}
  offline:
    command: offline
    seeds: [1, 2, 3]
    settings: {preset: cpu, data: $replay}
    methods:
      td3bc: {agent: td3bc}
      td3bc+taco: {agent: td3bc, aux: taco}
      bc: {agent: bc}
