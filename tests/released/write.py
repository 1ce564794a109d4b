"""Writes this folder. Run it there, with the release and `tests/support` on the path."""

import json
import shutil
from pathlib import Path

import numpy as np

import paceline

TASK = "gym:toy_envs:Centre-v0"
IMAGES = np.random.default_rng(0).integers(256, size=(3, 1, 24, 24), dtype=np.uint8)


def actions(run):
    return paceline.load_policy(run)(IMAGES).tolist()


if __name__ == "__main__":
    env, sizes = {"size": 24, "frame_stack": 1}, {"hidden_size": 8, "feature_size": 4}
    paceline.train(
        TASK, out="run", preset="smoke", serial=True, actors=1, frames=200, env=env,
        agent=sizes | {"learning_rate": 0.003}, eval={"video": False, "every_frames": 100},
    )  # fmt: skip
    paceline.export_data("run", out="data", frames=60)
    paceline.pretrain(
        "data", objective="bc", preset="smoke", updates=2, aux={"width": 4}, out="pre"
    )
    Path("pre/encoder.safetensors").rename("encoder.safetensors")
    shutil.copytree("run", "longer")
    longer = paceline.resume("longer", frames=240, trust=True)
    expected = {"actions": actions("run"), "actions_at_240": actions(longer)}
    Path("expected.json").write_text(json.dumps(expected))
    for folder in ("pre", "longer", "run/tensorboard"):
        shutil.rmtree(folder)
    for file in ("report.html", "curve.png", "observation.png", ".lock"):
        Path("run", file).unlink()
