format: 2
workflow: pretrain
preset: smoke
seed: 0
updates: 2
encoder: null
data:
  paths:
  - /tmp/release/data
  tasks: []
  demos: null
  videos: []
  held_out_share: 0.1
  held_out_by: identity
  sha256: '2df9e8365b31f2c81952ffa0ae184d9fc7e6653ff90b63bf43a61b7c01cb4d2e'
learner:
  device: cpu
  count: 1
  gpu_share: 1.0
  threads: 1
  batch_size: 16
  prefetch_batches: null
  frame_cache_gb: null
  compile: null
  cuda_graph: true
  tf32: true
  bf16: false
  simulated_update_seconds: null
  rank_every_updates: 50
  rank_states: 64
agent:
  name: none
  encoder: small
  encoder_kwargs: {}
  encoder_trunk: 100
  encoder_mode: finetune
  patch_tokens: false
  text_encoder: bytes
  vector_encoder: standardised
  crop_pixels: 0
  field_size: 128
  reset_every_updates: 40000
  hidden_size: 32
  n_step: 3
  discount: 0.99
  learning_rate: 0.0005
  learning_rate_schedule: constant
  learning_rate_warmup_updates: 0
  learning_rate_end_update: null
  learning_rate_end_share: 0.0
  shift_pixels: 2
  intensity_noise: 0.0
  random_warmup: true
aux:
  name: bc
  batch_size: null
  learning_rate: null
  width: 4
  action_encoder: false
checkpoint:
  every_seconds: 300.0
  url: null
recovery:
  heartbeat_seconds: 180.0
  startup_seconds: 600.0
  max_same_error: 3
  max_deaths: 10
  report_wait_seconds: 30.0
metrics:
  host: '127.0.0.1'
  port: 0
log:
  trackers: []
  project: paceline
