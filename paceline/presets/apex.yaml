description: Ape-X. Free-running Rainbow, with an ε for each actor and first priorities from the actors.
extends: throughput
agent: rainbow
rules:
  - set:
      actor: {envs: 1}
      agent: {actor_priorities: true, value_min: -10, value_max: 10}
      replay: {chunk_steps: 50}
      learner: {prefetch_batches: 16}
