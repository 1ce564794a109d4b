description: >-
  MR.Q with and without TACO, and SAC, on cartpole from pixels, as cartpole.yaml runs DrQ-v2. All
  have batches of 64.
tasks: dmc:cartpole_balance
seeds: [1, 2, 3]
cpus: 1
settings: {preset: cpu, actors: 1, eval.video: false}
methods:
  mrq: {agent: mrq}
  mrq-taco: {agent: mrq, aux: taco}
  sac: {agent: sac}
