description: >-
  SimTPR on 26 Atari games. It needs DQN Replay in the working directory, as
  dqn/GAME/1/replay_logs and dqn/GAME/2/replay_logs.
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
      simtpr:
      simtpr-demo: {aux.action_prediction: true}
  probes:
    command: probe
    settings: {preset: paper, run: $encoders, data: $probe-data}
    methods: $encoders
  games:
    seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    settings: {preset: simtpr-finetune}
    methods:
      scratch:
      frozen: {encoder: $encoders/simtpr, agent.encoder_mode: frozen}
      frozen-demo: {encoder: $encoders/simtpr-demo, agent.encoder_mode: frozen}
      finetuned: {encoder: $encoders/simtpr}
      reset: {encoder: $encoders/simtpr, agent.encoder_mode: reset}
