description: >-
  Beyond The Rainbow on the 57 Atari games for 200M frames. Its abstract gives an IQM of 7.4 on 60
  games. A report takes each run's last score, which can be far below its best.
tasks: set:atari-57
seeds: [1, 2, 3]
settings: {preset: paper, agent: btr}
