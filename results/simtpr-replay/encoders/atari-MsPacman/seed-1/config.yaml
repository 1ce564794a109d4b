format: 1
workflow: pretrain
preset: cpu
seed: 1
updates: 9000
encoder: null
data:
  paths:
  - runs/simtpr-replay/replay/atari-MsPacman
  tasks:
  - atari:MsPacman
  demos: null
  videos: []
  held_out_share: 0.1
  sha256: '215579ac536298883ad8f4976c12007f054d8caacce60e59e81cb8ab0588ce11'
learner:
  device: cpu
  count: 1
  threads: 1
  batch_size: 32
  prefetch_batches: null
  frame_cache_gb: null
  compile: null
  cuda_graph: true
  tf32: true
  bf16: false
  simulated_update_seconds: null
  rank_every_updates: 250
  rank_states: 640
agent:
  name: none
  encoder: der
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
  learning_rate: 0.0003
  learning_rate_schedule: constant
  learning_rate_warmup_updates: 0
  learning_rate_end_update: null
  learning_rate_end_share: 0.0
  shift_pixels: 2
  intensity_noise: 0.05
  random_warmup: true
aux:
  name: simtpr
  batch_size: null
  learning_rate: null
  sequence_states: 5
  width: 128
  layers: 2
  heads: 4
  shift_pixels: 4
  intensity_noise: 0.05
  decorrelation_weight: 0.01
  off_diagonal_weight: 0.005
  action_prediction: false
  similarity: cosine
  temperature: 0.1
  projector_batch_norm: true
  transition: causal
  mask_share: 0.5
  weight_decay: 1.0e-05
  max_gradient_norm: 0.5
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
