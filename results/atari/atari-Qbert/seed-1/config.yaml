format: 1
workflow: train
task: atari:Qbert
preset: paper
seed: 1
frames: 400000
encoder: null
serial: true
env:
  size: 84
  grayscale: true
  frame_stack: 4
  action_repeat: 4
  max_episode_frames: null
  render: exact
  protocol: atari100k
  kwargs: {}
actor:
  count: 2
  envs: 1
replay:
  shards: 1
  capacity: 100000
  max_bytes: null
  samples_per_insert: 32.0
  warmup_steps: 1600
  compress: true
  chunk_steps: 32
  slack_steps: null
  priority_exponent: 0.5
  importance_start: 0.4
  importance_end: 1.0
  importance_end_step: null
learner:
  device: cpu
  threads: 1
  batch_size: 32
  prefetch_batches: 4
  compile: null
  cuda_graph: true
  tf32: true
  bf16: false
  simulated_update_seconds: null
  rank_every_updates: 1000
  rank_states: 640
agent:
  name: rainbow
  encoder: der
  encoder_trunk: null
  encoder_mode: finetune
  reset_every_updates: 40000
  hidden_size: 256
  n_step: 20
  discount: 0.99
  learning_rate: 0.0001
  shift_pixels: 0
  intensity_noise: 0.0
  random_warmup: false
  atoms: 51
  value_min: -10.0
  value_max: 10.0
  noisy_std: 0.1
  actor_epsilons: false
  eval_epsilon: 0.001
  target_every_updates: 2000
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
  episodes: 10
  every_frames: 100000
  at_start: true
  video: true
weights:
  store: auto
  redis_url: null
  publish_every_updates: 50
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
