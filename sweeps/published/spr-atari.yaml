description: SPR on Atari 100k. The 100 public runs of each game have an IQM of 0.337.
tasks: set:atari-100k
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
settings: {preset: paper, agent: spr}
