description: Breakout as in der-five-games.yaml, in frames small enough for the encoder to read whole.
tasks: atari:Breakout
seeds: [1, 2, 3]
cpus: 1
settings: {preset: dopamine-der, agent.encoder: der, env.size: 75, actors: 1}
