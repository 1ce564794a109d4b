description: The published settings for the agent, objective and task. Wants a GPU.
rules:
  # DrQ-v2's settings are the sections' defaults. Unlisted tasks get its medium tier.
  - set: {frames: 3.1M}
  - task: >-
      dmc:cartpole_balance dmc:cartpole_balance_sparse dmc:cartpole_swingup dmc:cup_catch
      dmc:finger_spin dmc:hopper_stand dmc:pendulum_swingup dmc:walker_stand dmc:walker_walk
    set: {frames: 1.1M, agent.noise_decay_steps: 100k}
  - task: dmc:humanoid_stand dmc:humanoid_walk dmc:humanoid_run
    set:
      frames: 30.1M
      agent: {noise_decay_steps: 2M, feature_size: 100, learning_rate: 8e-5}
  - task: dmc:humanoid_stand dmc:humanoid_walk dmc:humanoid_run
    aux: taco
    set: {aux.feature_size: 100}
  - task: dmc:walker_*
    set: {agent.n_step: 1, learner.batch_size: 512, replay.samples_per_insert: 256}
  - task: dmc:quadruped_run
    set: {replay.capacity: 100k}
  - task: metaworld:*
    set: {frames: 2.1M}
  - agent: drqv2
    aux: taco
    set: {learner.batch_size: 1024, replay.samples_per_insert: 512}

  # Data-efficient Rainbow, with SimTPR's limit on the length of a game.
  - agent: rainbow
    set:
      frames: 100k
      agent: {encoder: der, hidden_size: 256, n_step: 20, shift_pixels: 0, random_warmup: false}
      learner: {batch_size: 32}
      replay: {capacity: 100k, samples_per_insert: 32, warmup_steps: 1600, priority_exponent: 0.5}
  - task: atari:* simulated:*
    set:
      frames: 400k
      env: {protocol: atari100k, grayscale: true, frame_stack: 4, action_repeat: 4}
      eval: {every_frames: 100k}
  - task: gym:*
    set: {env.action_repeat: 1}

  - aux: simtpr
    set: {aux: {batch_size: 64, learning_rate: 3e-4}}
