description: Data-efficient Rainbow on Atari 100k, as Agarwal et al. ran it in Dopamine. IQM 0.183.
tasks: set:atari-100k
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
settings: {preset: dopamine-der}
