description: DrQ-v2 at its published settings, until the authors' median curve has risen.
tasks: dmc:cartpole_balance
seeds: [1, 2]
cpus: 1
settings: {preset: paper, agent.encoder: drqv2-cropped, serial: true, frames: 40k, eval.every_frames: 20k}
