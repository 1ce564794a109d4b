description: A Meta-World task learned online, beside a random policy.
tasks: metaworld:window-close
cpus: 1
stages:
  random:
    command: collect
    settings: {preset: cpu, policy: random, episodes: 100, serial: true}
  online:
    seeds: [1]
    settings: {preset: cpu, aux: taco, serial: true, eval.episodes: 20}
