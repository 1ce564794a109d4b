description: TACO's six Meta-World tasks. Its set-up is unreleased, so the camera and budget are DrM's.
tasks: >-
  metaworld:hammer metaworld:assembly metaworld:disassemble metaworld:stick-pull
  metaworld:pick-place-wall metaworld:hand-insert
seeds: [1, 2, 3, 4, 5, 6]
settings: {preset: paper, agent.encoder: drqv2-cropped}
methods:
  taco: {aux: taco}
  drqv2:
