description: MR.Q on the 57 Atari games for 10M frames. Its authors' runs have an IQM of 0.88.
tasks: set:atari-57
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
settings: {preset: paper, agent: {name: mrq, encoder: mrq-cropped}}
