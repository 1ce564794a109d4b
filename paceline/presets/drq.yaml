description: SAC as DrQ ran it on PlaNet's benchmark, with two shifted views of each image.
extends: paper
agent: sac
rules:
  - set: {frames: 500k}
  - {task: "dmc:*", set: {env.action_repeat: 4}}
  - {task: "dmc:cartpole_*", set: {env.action_repeat: 8}}
  - {task: "dmc:finger_* dmc:walker_*", set: {env.action_repeat: 2}}
