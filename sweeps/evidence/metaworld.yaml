description: A Meta-World task learned online, beside a random policy.
tasks: metaworld:window-close
seeds: [1]
cpus: 1
settings: {preset: cpu, aux: taco, serial: true, eval.episodes: 20}
