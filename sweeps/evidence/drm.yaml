description: DrM on cartpole, as cartpole.yaml runs DrQ-v2.
tasks: dmc:cartpole_balance
seeds: [1, 2, 3]
cpus: 1
settings: {preset: cpu, actors: 1}
methods:
  drm: {agent: drm}
