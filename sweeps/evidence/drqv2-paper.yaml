description: DrQ-v2 at its published settings, until every one of the authors' seeds has risen.
tasks: dmc:cartpole_balance
seeds: [1, 2]
cpus: 1
settings: {preset: paper, serial: true, frames: 60k, eval.every_frames: 20k}
