description: DrQ-v2 with no objective, with TACO and with SimTPR, on a harder task than cartpole.
tasks: dmc:finger_spin
seeds: [1, 2, 3]
cpus: 1
settings: {preset: cpu, serial: true, frames: 40k}
methods:
  drqv2:
  taco: {aux: taco}
  simtpr: {aux: simtpr}
