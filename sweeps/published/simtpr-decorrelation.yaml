description: >-
  SimTPR over a range of decorrelation weights. The values around its 0.01 are our choice. It needs
  DQN Replay in the working directory, as dqn/GAME/1/replay_logs and dqn/GAME/2/replay_logs.
tasks: set:atari-100k
stages:
  data:
    command: import
    settings: {source: "dqn/{task}/1/replay_logs", checkpoints: [3, 4, 5], rows: 500k}
  probe-data:
    command: import
    settings: {source: "dqn/{task}/2/replay_logs", checkpoints: [50], rows: 100k}
  encoders:
    command: pretrain
    settings: {preset: paper, data: $data, objective: simtpr}
    methods:
      weight-0: {aux.decorrelation_weight: 0}
      weight-0.001: {aux.decorrelation_weight: 0.001}
      weight-0.01: {aux.decorrelation_weight: 0.01}
      weight-0.1: {aux.decorrelation_weight: 0.1}
      weight-1: {aux.decorrelation_weight: 1}
  probes:
    command: probe
    methods: $encoders
    settings: {preset: paper, run: $encoders, data: $probe-data}
  games:
    seeds: [1, 2, 3, 4, 5]
    methods: $encoders
    settings: {preset: simtpr-finetune, encoder: $encoders, agent.encoder_mode: frozen}
