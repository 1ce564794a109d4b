description: Rainbow as first published, for 200M frames.
extends: paper
agent: rainbow
rules:
  - set:
      frames: 200M
      agent:
        encoder: nature
        hidden_size: 512
        n_step: 3
        learning_rate: 6.25e-5
        noisy_std: 0.5
        target_every_updates: 2000  # 8,000 agent steps.
      replay: {capacity: 1M, samples_per_insert: 8, warmup_steps: 20k}
      eval: {every_frames: 1M}
