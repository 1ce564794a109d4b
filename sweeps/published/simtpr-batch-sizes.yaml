description: >-
  SimTPR at several batch sizes, which count sequences of ten steps. Updates fall as the batch
  grows, so that each run makes the same passes over its data. The sizes around its 64 are our
  choice. It needs DQN Replay in the working directory, as dqn/GAME/1/replay_logs and
  dqn/GAME/2/replay_logs.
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
      batch-16: {learner.batch_size: 16, updates: 936000}
      batch-32: {learner.batch_size: 32, updates: 468000}
      batch-64: {learner.batch_size: 64, updates: 234000}
      batch-128: {learner.batch_size: 128, updates: 117000}
      batch-256: {learner.batch_size: 256, updates: 58500}
  probes:
    command: probe
    methods: $encoders
    settings: {preset: paper, run: $encoders, data: $probe-data}
  games:
    seeds: [1, 2, 3, 4, 5]
    methods: $encoders
    settings: {preset: simtpr-finetune, encoder: $encoders, agent.encoder_mode: frozen}
