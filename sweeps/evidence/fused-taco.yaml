description: TACO in the critic's own step, as cartpole.yaml runs the published form.
tasks: dmc:cartpole_balance
seeds: [1, 2, 3]
cpus: 1
settings: {preset: cpu, actors: 1}
methods:
  taco-fused: {aux: taco, aux.fused: true}
