format: 2
workflow: train
task: gym:examples.custom_environment:Catch-v0
preset: cpu
seed: 2
frames: 15000
encoder: null
init_from: null
serial: true
env:
  size: 40
  keep_aspect: null
  pixels: null
  cameras: []
  proprio: false
  grayscale: false
  frame_stack: 3
  action_repeat: 1
  max_episode_frames: null
  render: exact
  protocol: null
  bddl_instruction: false
  kwargs:
    cells: 10
actor:
  count: 2
  envs: 1
  core_budget: null
  cpus: 1.0
  inference: local
  inference_wait_seconds: 0.002
  simulated_forward_seconds: null
  simulated_row_seconds: 0.0
replay:
  shards: 1
  capacity: 100000
  max_bytes: null
  samples_per_insert: 32.0
  warmup_steps: 1000
  compress: true
  chunk_steps: 32
  slack_steps: null
  priority_exponent: 0.4
  max_priority_lag_updates: 64
  importance_start: 0.0
  importance_end: 0.0
  importance_end_step: null
learner:
  device: cpu
  count: 1
  gpu_share: 1.0
  threads: 1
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
  name: mrq
  encoder: small
  encoder_kwargs: {}
  encoder_trunk: null
  encoder_mode: finetune
  patch_tokens: false
  text_encoder: bytes
  vector_encoder: mrq
  crop_pixels: 0
  field_size: 128
  reset_every_updates: 40000
  hidden_size: 128
  n_step: 3
  discount: 0.99
  learning_rate: 0.001
  learning_rate_schedule: constant
  learning_rate_warmup_updates: 0
  learning_rate_end_update: null
  learning_rate_end_share: 0.0
  shift_pixels: 2
  intensity_noise: 0.0
  random_warmup: true
  debiased: false
  latent_size: 128
  model_hidden_size: 128
  action_code_size: 32
  model_steps: 3
  encoder_learning_rate: 0.001
  weight_decay: 0.0001
  target_every_updates: 50
  reward_weight: 0.1
  terminal_weight: 0.1
  infonce_weight: 0.1
  noise_std: 0.2
  noise_clip: 0.3
  action_penalty: 1.0e-05
  max_gradient_norm: 20.0
  epsilon: 0.0
  samples_actions: true
  age_decay: 0.9999
  least_age_weight: 0.1
aux:
  name: none
  batch_size: null
  learning_rate: null
eval:
  episodes: 100
  envs: 20
  workers: null
  device: auto
  every_frames: 2500
  at_start: true
  video: false
  random_score: null
  expert_score: null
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
log:
  trackers: []
  project: paceline
