description: Ape-X. Free-running Rainbow, with an ε for each actor and first priorities from the actors.
extends: throughput
agent: rainbow
rules:
  - set:
      actor: {envs: 1}
      agent: {actor_priorities: true}
      replay: {chunk_steps: 50}
      learner: {prefetch_batches: 16}
