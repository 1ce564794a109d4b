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
  name: simtpr
  batch_size: 16
  learning_rate: 0.0003
  sequence_states: 5
  width: 128
  layers: 2
  heads: 4
  shift_pixels: 2
  intensity_noise: 0.05
  decorrelation_weight: 0.01
  off_diagonal_weight: 0.005
  action_prediction: false
  similarity: cosine
  temperature: 0.1
  projector_batch_norm: false
  transition: causal
  mask_share: 0.5
  weight_decay: 1.0e-05
  max_gradient_norm: 0.5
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
