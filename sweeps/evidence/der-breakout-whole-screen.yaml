description: Breakout as in der-five-games.yaml, with the default encoder, which reads the whole screen.
tasks: atari:Breakout
seeds: [1, 2, 3]
cpus: 1
settings: {preset: dopamine-der, agent.encoder: der, actors: 1}
