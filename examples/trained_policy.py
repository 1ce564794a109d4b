"""Play an episode with a run's policy: python examples/trained_policy.py RUN"""

import sys
from pathlib import Path

import yaml

import paceline

run = Path(sys.argv[1])
config = yaml.safe_load((run / "config.yaml").read_text())
policy = paceline.load_policy(run)

with paceline.make_env(config["task"], seed=0, **config["env"]) as env:
    observation, _ = env.reset()
    score, is_over = 0.0, False
    while not is_over:
        observation, reward, terminated, truncated, _ = env.step(policy(observation))
        score, is_over = score + float(reward), terminated or truncated
print(f"Return: {score:.1f}")
