description: Tiny images and small updates, to reach a good score in few minutes.
extends: cpu
agent: drqv2 sac
rules:
  - set:
      frames: 2M
      env: {size: 32}
      actor: {envs: 8}
      agent:
        encoder: tiny
        encoder_trunk: 64
        hidden_size: 128
        n_step: 2
        shift_pixels: 1
        critics: 1
        learning_rate: 1e-3
        target_rate: 0.02
        actor_every_updates: 2
      learner: {batch_size: 128, bf16: auto}
      replay: {capacity: 500k, samples_per_insert: 16, warmup_steps: 2000}
      eval: {episodes: 10, envs: 10, every_frames: 100k, at_start: false}
  - {task: "dmc:* metaworld:*", set: {env.supersample: 3, agent.discount: 0.98}}  # They repeat 4 times.
  - {agent: drqv2, set: {agent: {noise_decay_steps: 50k, noise_end: 0.2}}}
  - {agent: sac, set: {agent.one_encoder: true}}
  - {aux: taco, set: {aux.hidden_size: 128}}
  - {device: cpu, set: {actor.count: 1}}

  # Squint's sizes, which make 256 updates for each step of 1,024 environments.
  - device: cuda
    set:
      agent: {hidden_size: 512, critics: 2, pessimistic: false, learning_rate: 3e-4, target_rate: 0.01}
      learner: {batch_size: 512}
      replay: {capacity: 1M, samples_per_insert: 128, warmup_steps: 5000}
  - device: cuda
    simulator: batched
    set:
      frames: 1.5M
      actor: {count: 1, envs: 1024}
      agent: {actor_every_updates: 4}
      eval: {episodes: 16, envs: 16}
  # The rest of Squint's settings suit only short episodes whose rewards are from 0 to 1.
  - device: cuda
    suite: maniskill
    set:
      env: {size: 16, frame_stack: 1}
      agent:
        encoder: squint
        encoder_trunk: null
        n_step: 1
        discount: 0.9
        atoms: 101
        normalise_rewards: false
  - {device: cuda, suite: maniskill, agent: sac, set: {agent: {log_std_min: -5, initial_temperature: 1}}}
