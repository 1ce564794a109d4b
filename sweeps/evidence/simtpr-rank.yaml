description: SimTPR with and without decorrelation, on random play, probed on other episodes.
tasks: atari:MsPacman
stages:
  data: {command: collect, seeds: [0], settings: {preset: cpu, episodes: 60}}
  probe-data: {command: collect, seeds: [1], settings: {preset: cpu, episodes: 40}}
  encoders:
    command: pretrain
    seeds: [1, 2, 3]
    settings: {preset: cpu, data: $data, objective: simtpr, agent.encoder: small-cropped}
    methods:
      decorrelated:
      plain: {aux.decorrelation_weight: 0}
  probes:
    command: probe
    seeds: [1, 2, 3]
    methods: $encoders
    settings: {preset: cpu, run: $encoders, data: $probe-data}
