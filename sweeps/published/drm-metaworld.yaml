description: >-
  DrM beside DrQ-v2, on the Meta-World tasks that its code has settings for. They are v3 here, and all
  have dense rewards.
tasks: >-
  metaworld:assembly metaworld:stick-pull metaworld:disassemble metaworld:coffee-push
  metaworld:soccer metaworld:sweep-into
seeds: [1, 2, 3, 4]
settings: {preset: paper, agent.encoder: drqv2-cropped}
methods:
  drm: {agent: drm}
  drqv2:
