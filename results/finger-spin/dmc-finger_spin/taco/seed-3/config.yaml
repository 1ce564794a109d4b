format: 1
workflow: train
task: dmc:finger_spin
preset: cpu
seed: 3
frames: 40000
encoder: null
serial: true
env:
  size: 48
  grayscale: true
  frame_stack: 3
  action_repeat: 4
  max_episode_frames: null
  render: draft
  protocol: null
  kwargs: {}
actor:
  count: 2
  envs: 1
replay:
  shards: 1
  capacity: 100000
  max_bytes: null
  samples_per_insert: 32.0
  warmup_steps: 1000
  compress: true
  chunk_steps: 32
  slack_steps: null
  priority_exponent: 0.0
  importance_start: 0.4
  importance_end: 1.0
  importance_end_step: null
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
  name: drqv2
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
  noise_decay_steps: 8000
  noise_clip: 0.3
  action_penalty: 0.001
  critic_layer_norm: true
aux:
  name: taco
  batch_size: null
  learning_rate: null
  steps: 3
  feature_size: 50
  hidden_size: 256
  action_encoder: true
  infonce: true
  curl: true
  reward: true
  fused: false
eval:
  episodes: 5
  every_frames: 10000
  at_start: true
  video: true
weights:
  store: auto
  redis_url: null
  publish_every_updates: 20
  max_lag_updates: 1000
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
