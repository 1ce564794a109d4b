description: DrQ-v2 with no objective, with TACO and with SimTPR; and with 4 actors in place of 1.
tasks: dmc:cartpole_balance
seeds: [1, 2, 3]
cpus: 1
settings: {preset: cpu, actors: 1}
methods:
  drqv2:
  taco: {aux: taco}
  simtpr: {aux: simtpr}
  drqv2-4-actors: {actors: 4}
