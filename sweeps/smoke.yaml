description: A few minutes, to see a sweep and its report. It learns nothing.
tasks: [dmc:cartpole_balance, dmc:cup_catch]
seeds: [1, 2]
settings: {preset: smoke, serial: true}
methods:
  drqv2:
  taco: {aux: taco}
