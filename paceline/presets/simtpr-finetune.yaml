description: Rainbow as SimTPR fine-tunes it, with its 30-layer encoder and Atari protocol.
extends: paper
agent: rainbow
rules:
  - set:
      agent:
        encoder: simtpr
        hidden_size: 512
        n_step: 10
        noisy_std: 0.5
        target_every_updates: 2  # Every agent step.
        shift_pixels: 4
        intensity_noise: 0.05
        encoder_gradient_scale: 0.7071067811865476
        random_warmup: true
      replay: {samples_per_insert: 64, warmup_steps: 2000}
      eval: {episodes: 50, every_frames: 400k, at_start: false}
  - encoder: frozen
    set: {agent.learning_rate: 3e-5}
  - task: atari:* simulated:[A-Z]*
    set: {env.protocol: simtpr}
