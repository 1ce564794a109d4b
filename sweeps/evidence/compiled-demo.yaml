description: The demo's settings on a GPU's path, as far as a CPU has it. Updates are compiled, and the run chooses its actors.
tasks: dmc:cartpole_balance
seeds: [21, 22]
cpus: 1
settings: {preset: cpu, aux: taco, actors: auto, learner.compile: true}
