format: 2
workflow: imitate
task: metaworld:coffee-push
preset: cpu
seed: 3
updates: 4000
encoder: null
init_from: null
data:
  paths:
  - runs/imitation/demos/metaworld-coffee-push
  tasks:
  - metaworld:coffee-push
  demos: null
  videos: []
  share: 0.25
  held_out_share: 0.1
  held_out_by: identity
  sha256: '327cc51c80b1fa5c88e3b2eadbb9f13f1955919e859d9dedd31717f89e19051a'
env:
  size: 48
  keep_aspect: null
  pixels: null
  cameras: []
  proprio: false
  grayscale: false
  frame_stack: 1
  action_repeat: 4
  max_episode_frames: 200
  render: draft
  protocol: null
  bddl_instruction: false
  kwargs: {}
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
  name: flare
  encoder: small
  encoder_kwargs: {}
  encoder_trunk: null
  encoder_mode: finetune
  patch_tokens: false
  text_encoder: bytes
  field_size: 64
  reset_every_updates: 40000
  hidden_size: 256
  n_step: 3
  discount: 0.99
  learning_rate: 0.001
  learning_rate_schedule: cosine
  learning_rate_warmup_updates: 100
  learning_rate_end_update: 4000
  learning_rate_end_share: 0.0
  shift_pixels: 2
  intensity_noise: 0.0
  random_warmup: true
  width: 64
  layers: 2
  heads: 4
  tokens_per_field: 2
  weight_decay: 1.0e-05
  chunk_steps: 4
  play_steps: 2
  flow_steps: 4
  embedding_tokens: 2
  fusion_layers: 0
  alignment_weight: 0.2
  alignment_layer: 2
  target_rate: 0.005
aux:
  name: none
  batch_size: null
  learning_rate: null
eval:
  episodes: 20
  envs: 5
  device: auto
  every_updates: 4000
  at_start: false
  video: false
  random_score: null
  expert_score: null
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
