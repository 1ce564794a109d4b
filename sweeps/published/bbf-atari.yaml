description: >-
  BBF on Atari 100k, with eight updates a step (IQM 1.045) and with two (0.940), and SR-SPR's released
  settings. The authors' code has three apparent defects, which are left out.
tasks: set:atari-100k
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
settings: {preset: paper, agent: bbf}
methods:
  bbf:
  bbf-2-updates: {replay.samples_per_insert: 64}
  sr-spr:
    agent:
      encoder: nature-padded
      hidden_size: 512
      n_step: 10
      n_step_end: 10
      discount_start: 0.99
      discount: 0.99
      kept_share: 0.8
      weight_decay: 0
