description: >-
  R2D2 on the 57 Atari games for 10G frames, with 256 environments. Its abstract has it above the
  human score on 52, after longer runs.
tasks: set:atari-57
seeds: [1]
settings: {preset: paper, agent: r2d2}
