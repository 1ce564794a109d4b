format: 1
workflow: offline
task: dmc:cartpole_balance
preset: cpu
seed: 2
updates: 8000
encoder: null
data:
  paths:
  - runs/offline/replay/dmc-cartpole_balance
  tasks:
  - dmc:cartpole_balance
  demos: null
  sha256: ea1d9cb8cd98e6e8ac05a7f691a302308c31fa0f7b724974184698b2bebeb2b2
env:
  size: 48
  grayscale: true
  frame_stack: 3
  action_repeat: 4
  max_episode_frames: null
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
  name: td3bc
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
  feature_size: 50
  target_rate: 0.01
  noise_start: 1.0
  noise_end: 0.1
  noise_decay_steps: 4000
  noise_clip: 0.3
  action_penalty: 0.001
  critic_layer_norm: true
  value_weight: 2.5
aux:
  name: none
  batch_size: null
  learning_rate: null
eval:
  episodes: 5
  every_updates: 2000
  at_start: true
  video: true
checkpoint:
  every_seconds: 300.0
  url: null
metrics:
  host: '127.0.0.1'
  port: 0
