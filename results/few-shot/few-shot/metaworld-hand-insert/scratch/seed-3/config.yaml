format: 1
workflow: imitate
task: metaworld:hand-insert
preset: cpu
seed: 3
updates: 2000
encoder: null
data:
  paths:
  - runs/few-shot/demos/metaworld-hand-insert
  tasks:
  - metaworld:hand-insert
  demos: 5
  sha256: e72b35dc9004f0694f9c050f4ea12e6d0283a479a837b1980222eed27c7ba024
env:
  size: 48
  grayscale: false
  frame_stack: 3
  action_repeat: 4
  max_episode_frames: 200
  render: draft
  protocol: null
  kwargs: {}
learner:
  device: cpu
  threads: 1
  batch_size: 64
  prefetch_batches: 4
  compile: null
  cuda_graph: true
  tf32: true
  bf16: false
  simulated_update_seconds: null
  rank_every_updates: 1000
  rank_states: 640
agent:
  name: bc
  encoder: small
  encoder_trunk: null
  encoder_mode: finetune
  reset_every_updates: 40000
  hidden_size: 256
  n_step: 3
  discount: 0.99
  learning_rate: 0.0005
  shift_pixels: 2
  intensity_noise: 0.0
  random_warmup: true
  feature_size: 100
  output: linear
aux:
  name: none
  batch_size: null
  learning_rate: null
eval:
  episodes: 20
  every_updates: 1000
  at_start: false
  video: true
checkpoint:
  every_seconds: 300.0
  url: null
metrics:
  host: '127.0.0.1'
  port: 0
