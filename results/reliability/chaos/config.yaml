format: 1
workflow: train
task: dmc:cartpole_balance
preset: cpu
seed: 0
frames: 80000
encoder: null
init_from: null
serial: false
env:
  size: 48
  keep_aspect: null
  pixels: null
  cameras: []
  proprio: false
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
  cpus: 1.0
  inference: local
  inference_wait_seconds: 0.002
  simulated_forward_seconds: null
replay:
  shards: 2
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
  count: 1
  threads: null
  batch_size: 64
  prefetch_batches: null
  frame_cache_gb: null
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
  encoder_kwargs: {}
  encoder_trunk: null
  encoder_mode: finetune
  patch_tokens: false
  text_encoder: bytes
  field_size: 128
  reset_every_updates: 40000
  hidden_size: 256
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
  feature_size: 50
  target_rate: 0.01
  noise_start: 1.0
  noise_end: 0.1
  noise_decay_steps: 8000
  noise_clip: 0.3
  action_penalty: 0.001
  critic_layer_norm: true
  critic_dropout: 0.0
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
  envs: 5
  workers: null
  every_frames: 10000
  at_start: true
  video: true
  random_score: null
  expert_score: null
weights:
  store: auto
  redis_url: null
  publish_every_updates: 20
  max_lag_updates: 1000
checkpoint:
  every_seconds: 10.0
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
