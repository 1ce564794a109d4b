description: >-
  R2D2 beside Rainbow, on the example's Recall with a cue 35 steps before the answer. Rainbow has the
  longest frame stack that there is, of 32. Run it from the repository's root.
tasks: gym:examples.recurrent_agent:Recall
seeds: [1, 2, 3]
cpus: 1
settings:
  preset: cpu
  env.kwargs.delay_steps: 35
  eval: {episodes: 100, envs: 20, every_frames: 5000, video: false}
methods:
  r2d2: {agent: r2d2}
  rainbow: {agent: rainbow, serial: true, env.frame_stack: 32, replay.samples_per_insert: 8}
