format: 1
workflow: pretrain
preset: cpu
seed: 1
updates: 2000
encoder: null
data:
  paths:
  - runs/simtpr-rank/data/atari-MsPacman/seed-0
  tasks:
  - atari:MsPacman
  demos: null
  sha256: '929b32004d8b7fc0c3e0dc55654dba519fc8a5cfaad9030767e594c117276fe3'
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
  rank_every_updates: 250
  rank_states: 640
agent:
  name: none
  encoder: small
  encoder_trunk: null
  encoder_mode: finetune
  reset_every_updates: 40000
  hidden_size: 256
  n_step: 3
  discount: 0.99
  learning_rate: 0.0001
  shift_pixels: 2
  intensity_noise: 0.05
  random_warmup: true
aux:
  name: simtpr
  batch_size: null
  learning_rate: null
  sequence_states: 5
  width: 256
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
checkpoint:
  every_seconds: 300.0
  url: null
metrics:
  host: '127.0.0.1'
  port: 0
