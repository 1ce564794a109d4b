description: >-
  TACO with each of its three losses removed in turn.
tasks: dmc:quadruped_run
seeds: [1, 2, 3, 4, 5, 6]
settings: {preset: paper, agent.encoder: drqv2-cropped, frames: 1M}
methods:
  taco: {aux: taco}
  no-temporal-contrast: {aux: {name: taco, infonce: false}}
  no-curl: {aux: {name: taco, curl: false}}
  no-reward-prediction: {aux: {name: taco, reward: false}}
  drqv2:
