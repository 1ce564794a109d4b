description: Data-efficient Rainbow at its published settings, on games chosen before any was run.
tasks: atari:Freeway atari:MsPacman atari:Qbert
seeds: [1]
cpus: 1
settings: {preset: paper, agent.encoder: der-cropped, serial: true}
