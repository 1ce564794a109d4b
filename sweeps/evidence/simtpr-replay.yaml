description: >-
  SimTPR on a trained agent's replay, probed and fine-tuned beside a random encoder. That agent is
  a run of der-five-games.yaml, which must be in runs/der-five-games.
tasks: atari:MsPacman
cpus: 1
stages:
  replay:
    command: export
    settings: {source: runs/der-five-games/atari-MsPacman/seed-1}
  probe-data:
    command: collect
    seeds: [1]
    # Without noise the agent plays the same few games again and again.
    settings: {policy: runs/der-five-games/atari-MsPacman/seed-1, noise: 0.1, episodes: 75, serial: true}
  encoders:
    command: pretrain
    seeds: [1, 2, 3]
    settings:
      preset: cpu
      data: $replay
      objective: simtpr
      updates: 9000
      agent: {encoder: der-cropped, learning_rate: 3e-4}
      aux: {width: 128, shift_pixels: 4, projector_batch_norm: true}
  probes:
    command: probe
    seeds: [1, 2, 3]
    settings: {preset: paper, run: $encoders, data: $probe-data}
  standardised-probes:
    command: probe
    seeds: [1, 2, 3]
    settings: {preset: paper, run: $encoders, data: $probe-data, probe.standardise: true}
  games:
    seeds: [1, 2, 3]
    settings:
      preset: dopamine-der
      serial: true
      frames: 100k
      agent: {encoder: der-cropped, eval_epsilon: 0.05}
      eval: {episodes: 50, every_frames: 100k}
    methods:
      scratch:
      pretrained: {encoder: $encoders}
