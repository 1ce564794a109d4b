format: 1
workflow: pretrain
preset: cpu
seed: 2
updates: 6000
encoder: null
data:
  paths:
  - runs/few-shot/noisy/metaworld-assembly
  - runs/few-shot/noisy/metaworld-basketball
  - runs/few-shot/noisy/metaworld-button-press
  - runs/few-shot/noisy/metaworld-door-open
  - runs/few-shot/noisy/metaworld-drawer-open
  - runs/few-shot/noisy/metaworld-hammer
  - runs/few-shot/noisy/metaworld-lever-pull
  - runs/few-shot/noisy/metaworld-pick-place
  - runs/few-shot/noisy/metaworld-push
  - runs/few-shot/noisy/metaworld-stick-push
  tasks: []
  demos: null
  sha256: '4fc473b8dcba6fe6885a432578bc316f467e64903788ec9917e32ecf16234d58'
learner:
  device: cpu
  threads: 1
  batch_size: 128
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
  encoder_trunk: 100
  encoder_mode: finetune
  reset_every_updates: 40000
  hidden_size: 256
  n_step: 3
  discount: 0.99
  learning_rate: 0.0005
  shift_pixels: 2
  intensity_noise: 0.0
  random_warmup: true
aux:
  name: premier-taco
  batch_size: null
  learning_rate: null
  steps: 3
  negative_reach: 5
  feature_size: 100
  hidden_size: 256
  loss: binary
checkpoint:
  every_seconds: 300.0
  url: null
metrics:
  host: '127.0.0.1'
  port: 0
