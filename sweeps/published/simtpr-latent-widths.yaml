description: >-
  SimTPR at several latent widths. The values around its 512 are our choice. The rank is taken of
  more states than usual, since it cannot exceed their number. It needs DQN Replay in the working
  directory, as dqn/GAME/1/replay_logs and dqn/GAME/2/replay_logs.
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
    settings: {preset: paper, data: $data, objective: simtpr, learner.rank_states: 4096}
    methods:
      width-128: {aux.width: 128}
      width-256: {aux.width: 256}
      width-512: {aux.width: 512}
      width-1024: {aux.width: 1024}
      width-2048: {aux.width: 2048}
  probes:
    command: probe
    methods: $encoders
    settings: {preset: paper, run: $encoders, data: $probe-data, probe.rank_states: 4096}
  games:
    seeds: [1, 2, 3, 4, 5]
    methods: $encoders
    settings: {preset: simtpr-finetune, encoder: $encoders, agent.encoder_mode: frozen}
