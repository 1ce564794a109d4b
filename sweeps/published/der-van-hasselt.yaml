description: >-
  Data-efficient Rainbow on Atari 100k, as van Hasselt et al. published it. Their encoder reads only the
  top left 75 × 75 of each frame.
tasks: set:atari-100k
seeds: [1, 2, 3, 4, 5]
settings: {preset: paper, agent.encoder: der-cropped}
