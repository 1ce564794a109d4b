description: SAC on Gymnasium's Pendulum, from states. Its preset was not tuned on it.
tasks: gym:Pendulum-v1
seeds: [1, 2, 3]
cpus: 1
settings: {preset: cpu, serial: true, env.pixels: false, eval: {episodes: 10, every_frames: 5000, video: false}}
methods:
  sac: {agent: sac}
