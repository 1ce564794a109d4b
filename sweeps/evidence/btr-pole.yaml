description: BTR on Gymnasium's CartPole, from states. Its preset was not tuned on it.
tasks: gym:CartPole-v1
seeds: [1, 2, 3]
cpus: 1
settings: {preset: cpu, serial: true, eval: {episodes: 10, video: false}}
methods:
  btr: {agent: btr}
