description: MR.Q from states at its published settings, until the authors' curve is halfway up.
tasks: dmc:cartpole_swingup
seeds: [1, 2, 3]
cpus: 1
settings: {preset: paper, serial: true, actors: 1, frames: 40k, env.pixels: false, eval.video: false}
methods:
  mrq: {agent: mrq}
