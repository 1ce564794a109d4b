description: Data-efficient Rainbow as Dopamine has it, which made the 100 public runs of each game.
extends: paper
agent: rainbow
rules:
  - set:
      agent:
        encoder: nature-padded
        hidden_size: 512
        shared_hidden: true
        n_step: 10
        train_epsilon: 0.01
        max_gradient_norm: null
      replay: {importance_start: 0.5, importance_end: 0.5}
      eval: {episodes: 100, every_frames: 400k, at_start: false}
