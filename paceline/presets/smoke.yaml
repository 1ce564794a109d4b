description: Tiny, to see in under a minute that everything runs. It learns nothing.
extends: cpu
rules:
  - set:
      frames: 1600
      agent: {hidden_size: 32}
      learner: {batch_size: 16, threads: 1, rank_every_updates: 50, rank_states: 64}
      replay: {capacity: 10k, samples_per_insert: 4, warmup_steps: 160, chunk_steps: 16}
      eval: {episodes: 1, envs: 1, every_frames: 800, at_start: false}
      weights: {publish_every_updates: 10}
  - task: dmc:* metaworld:* simulated:[a-z]*
    set: {env.max_episode_frames: 200}
  - task: atari:* simulated:[A-Z]*
    set: {env.max_episode_frames: 800}
  - task: gym:*
    set: {frames: 400, eval.every_frames: 200, env.max_episode_frames: 200}
  - agent: rainbow
    set: {agent: {n_step: 3, target_every_updates: 20}}
  - {agent: spr, set: {agent: {predicted_steps: 2, target_every_updates: 1}}}
  - agent: bbf
    set:
      agent: {n_step_end: 2, reset_every_updates: 10, anneal_updates: 5, epsilon_decay_steps: 50}
  - agent: mrq
    set:
      agent: {latent_size: 32, model_hidden_size: 32, field_size: 32, target_every_updates: 10}
  - {agent: btr, set: {agent: {target_every_updates: 20, epsilon_decay_steps: 100}}}
  - agent: r2d2
    set:
      agent: {sequence_steps: 8, burn_in_steps: 4, sequence_every_steps: 4}
      actor: {envs: 1}
      learner: {batch_size: 4}
      replay: {samples_per_insert: 1}
  - {agent: drm, set: {agent.perturb_every_updates: 20}}
  - {aux: taco premier-taco, set: {aux.hidden_size: 32}}
  - {aux: simtpr comparison, set: {aux.width: 32}}
  - {aux: simtpr rssm, set: {aux.sequence_states: 4}}
  - {aux: simtpr, set: {aux: {layers: 1, heads: 2}}}
  - {workflow: train imitate offline, aux: simtpr rssm, set: {aux.batch_size: 4}}

  - {workflow: pretrain imitate offline, set: {updates: 40, eval.every_updates: 20}}
  - agent: transformerpolicy
    set: {agent: {width: 16, heads: 2, field_size: 16, learning_rate_warmup_updates: 2}}
  # These turn on the published parts that `cpu` does without, so that they are seen to run.
  - {agent: transformercloning, set: {agent.mixture_modes: 5}}
  - {task: "libero:*", agent: prise, set: {agent.mixture_modes: 5}}
  - agent: prise
    set:
      agent: {layers: 2, history_steps: 2, model_steps: 3, max_token_steps: 5, codeless_weight: 0}
  - {agent: flare, set: {agent.alignment_layer: 1}}
  - {task: "libero:*", set: {env.max_episode_frames: 20}}
  - {agent: dt, set: {agent: {context_steps: 4, layers: 1, warmup_updates: 10}}}
  - {workflow: probe, set: {probe: {max_steps: 1000, epochs: 3, iterations: 20, rank_states: 64}}}
