description: >-
  SimTPR against other ways of pretraining, from states and from demonstrations, as frozen encoders.
  The paper picks the best of three learning rates for each; here all have SimTPR's. It needs DQN
  Replay in the working directory, as dqn/GAME/1/replay_logs and dqn/GAME/2/replay_logs.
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
      vae: {objective: vae}
      barlow-twins: {objective: barlow-twins}
      curl: {objective: curl}
      rssm: {objective: rssm}
      atc: {objective: atc}
      bc: {objective: bc}
      inverse-dynamics: {objective: inverse-dynamics}
  probes:
    command: probe
    methods: $encoders
    settings: {preset: paper, run: $encoders, data: $probe-data}
  games:
    seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    methods: $encoders
    settings: {preset: simtpr-finetune, encoder: $encoders, agent.encoder_mode: frozen}
  scratch:
    seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
    settings: {preset: simtpr-finetune}
