"""Writes this folder. Run it there, with release 816bf2a and `tests/support` on the path.

It has what later encoders treat otherwise: images that need padding, a text and an idle number.
"""

import json
import shutil
from pathlib import Path

import numpy as np

import paceline

TASK = "gym:field_envs:Robot"


def actions(run):
    policy, rng = paceline.load_policy(run), np.random.default_rng(0)
    with paceline.make_env(TASK, seed=0, size=18, frame_stack=1) as env:
        seen = env.reset()[0]
    moved = seen | {"arm.angles": seen["arm.angles"] + np.float32(0.001)}
    moved["wrist"] = rng.integers(256, size=seen["wrist"].shape, dtype=np.uint8)
    return [policy(observation).tolist() for observation in (seen, moved)]


if __name__ == "__main__":
    sizes = {"hidden_size": 8, "feature_size": 4, "field_size": 4, "learning_rate": 0.003}
    paceline.train(
        TASK, out="run", preset="smoke", serial=True, actors=1, frames=200, agent=sizes,
        env={"size": 18, "frame_stack": 1}, eval={"video": False, "every_frames": 100},
    )  # fmt: skip
    shutil.copytree("run", "longer")
    longer = paceline.resume("longer", frames=240, trust=True)
    expected = {"actions": actions("run"), "actions_at_240": actions(longer)}
    Path("expected.json").write_text(json.dumps(expected))
    for folder in ("longer", "run/tensorboard"):
        shutil.rmtree(folder)
    for file in ("report.html", "curve.png", "observation.png", ".lock", "best-policy.safetensors"):
        Path("run", file).unlink(missing_ok=True)
