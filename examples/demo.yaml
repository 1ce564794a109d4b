# The settings of `make demo`: DrQ-v2 with TACO learns to balance a pole from pixels.
task: dmc:cartpole_balance
preset: fast
frames: 200k
# In 32×32 images the pole's speed shows only over a long step. DrQ repeats 8 times here too.
env: {action_repeat: 8}
actor: {envs: 4}
agent: {name: drqv2, discount: 0.96, noise_decay_steps: 8k, noise_end: 0.15}
# TACO shares the critic's step and its encoder passes, which the CURL loss could not.
aux: {name: taco, fused: true, curl: false, steps: 2}
replay: {samples_per_insert: 32, warmup_steps: 1000}
eval: {every_frames: 40k}
