description: >-
  SimTPR's ways of preventing collapse, and its transition models, as frozen encoders. It needs DQN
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
      no-decorrelation: {aux.decorrelation_weight: 0}
      contrastive: {aux: {similarity: contrastive, decorrelation_weight: 0}}
      contrastive+decorrelation: {aux.similarity: contrastive}
      batch-norm: {aux: {projector_batch_norm: true, decorrelation_weight: 0}}
      batch-norm+decorrelation: {aux.projector_batch_norm: true}
      gru: {aux.transition: gru}
      non-causal-0.3: {aux: {transition: non-causal, mask_share: 0.3}}
      non-causal-0.5: {aux: {transition: non-causal, mask_share: 0.5}}
      non-causal-0.7: {aux: {transition: non-causal, mask_share: 0.7}}
  probes:
    command: probe
    methods: $encoders
    settings: {preset: paper, run: $encoders, data: $probe-data}
  games:
    seeds: [1, 2, 3, 4, 5]
    methods: $encoders
    settings: {preset: simtpr-finetune, encoder: $encoders, agent.encoder_mode: frozen}
