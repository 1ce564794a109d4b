tasks: [gym:toy_envs:Centre-v0]
settings:
  preset: smoke
  serial: true
  actors: 1
  frames: 200
  env: {size: 24, frame_stack: 2}
  agent: {hidden_size: 8, feature_size: 4, learning_rate: 0.003}
  eval: {video: false, every_frames: 100}
