description: >-
  TACO and DrQ-v2 at several batch sizes, which are our choice within the range that the paper
  discusses. Samples per insert grow with the batch, so that every run makes the same number of
  updates.
tasks: dmc:quadruped_run
seeds: [1, 2, 3, 4, 5, 6]
settings: {preset: paper, agent.encoder: drqv2-cropped, frames: 1M}
methods:
  taco-256: {aux: taco, learner.batch_size: 256, replay.samples_per_insert: 128}
  taco-512: {aux: taco, learner.batch_size: 512, replay.samples_per_insert: 256}
  taco-1024: {aux: taco, learner.batch_size: 1024, replay.samples_per_insert: 512}
  taco-2048: {aux: taco, learner.batch_size: 2048, replay.samples_per_insert: 1024}
  taco-4096: {aux: taco, learner.batch_size: 4096, replay.samples_per_insert: 2048}
  drqv2-256: {learner.batch_size: 256, replay.samples_per_insert: 128}
  drqv2-512: {learner.batch_size: 512, replay.samples_per_insert: 256}
  drqv2-1024: {learner.batch_size: 1024, replay.samples_per_insert: 512}
  drqv2-2048: {learner.batch_size: 2048, replay.samples_per_insert: 1024}
  drqv2-4096: {learner.batch_size: 4096, replay.samples_per_insert: 2048}
