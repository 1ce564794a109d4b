description: Data-efficient Rainbow with Dopamine's settings, on games chosen before any was run.
tasks: atari:MsPacman atari:KungFuMaster atari:Qbert atari:Boxing atari:Breakout
seeds: [1, 2, 3]
cpus: 1
# On a CPU, Dopamine's own encoder makes an update six times as slow.
settings: {preset: dopamine-der, agent.encoder: der-cropped, actors: 1}
