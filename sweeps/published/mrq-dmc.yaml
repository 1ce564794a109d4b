description: >-
  MR.Q on 28 DMC tasks for 1M frames. Its authors' runs average 602 from pixels, and 836 from states.
tasks: set:dmc-28
seeds: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]
settings: {preset: paper, agent: {name: mrq, encoder: mrq-cropped}}
methods:
  mrq-pixels:
  mrq-states: {env.pixels: false}
