format: 1
workflow: train
task: gym:toy_envs:Corridor-v0
preset: smoke
seed: 0
frames: 202
encoder: null
init_from: null
serial: true
env:
  size: 25
  keep_aspect: null
  pixels: null
  cameras: []
  proprio: false
  grayscale: false
  frame_stack: 1
  action_repeat: 1
  max_episode_frames: 200
  render: exact
  protocol: null
  kwargs: {}
actor:
  count: 1
  envs: 1
  cpus: 1.0
  inference: local
  inference_wait_seconds: 0.002
  simulated_forward_seconds: null
replay:
  shards: 1
  capacity: 10000
  max_bytes: null
  samples_per_insert: 4.0
  warmup_steps: 160
  compress: true
  chunk_steps: 16
  slack_steps: null
  priority_exponent: 0.5
  importance_start: 0.4
  importance_end: 1.0
  importance_end_step: null
learner:
  device: cpu
  count: 1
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
  name: rainbow
  encoder: small
  encoder_kwargs: {}
  encoder_trunk: null
  encoder_mode: finetune
  patch_tokens: false
  text_encoder: bytes
  field_size: 128
  reset_every_updates: 40000
  hidden_size: 4
  n_step: 3
  discount: 0.99
  learning_rate: 0.003
  learning_rate_schedule: constant
  learning_rate_warmup_updates: 0
  learning_rate_end_update: null
  learning_rate_end_share: 0.0
  shift_pixels: 0
  intensity_noise: 0.0
  random_warmup: false
  atoms: 5
  value_min: -1.0
  value_max: 1.0
  noisy_std: 0.1
  shared_hidden: false
  train_epsilon: 0.0
  epsilon_decay_steps: 0
  actor_epsilons: false
  actor_priorities: true
  eval_epsilon: 0.001
  target_every_updates: 20
  optimizer: adam
  optimizer_epsilon: 0.00015
  weight_decay: 0.0
  max_gradient_norm: 10.0
  encoder_gradient_scale: 1.0
aux:
  name: none
  batch_size: null
  learning_rate: null
eval:
  episodes: 1
  envs: 1
  workers: null
  every_frames: 101
  at_start: false
  video: false
  random_score: null
  expert_score: null
weights:
  store: auto
  redis_url: null
  publish_every_updates: 10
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
log:
  trackers: []
  project: paceline
