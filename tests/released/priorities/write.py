"""Writes this folder. Run it there, with release 816bf2a and `tests/support` on the path.

Its run stops within episodes whose steps await the actor's priorities.
"""

import json
import shutil
from pathlib import Path

import numpy as np

import paceline

TASK = "gym:toy_envs:Corridor-v0"
IMAGES = np.random.default_rng(0).integers(256, size=(3, 1, 25, 25), dtype=np.uint8)


def values(run):
    import torch

    return paceline.load_policy(run).network(torch.tensor(IMAGES)).tolist()


if __name__ == "__main__":
    agent = {"hidden_size": 4, "atoms": 5, "value_min": -1, "value_max": 1, "encoder": "small"}
    paceline.train(
        TASK, out="run", preset="smoke", serial=True, actors=1, frames=202,
        agent=agent | {"actor_priorities": True, "learning_rate": 0.003},
        env={"size": 25, "frame_stack": 1}, eval={"video": False, "every_frames": 101},
    )  # fmt: skip
    paceline.export_data("run", out="data", frames=60)
    paceline.pretrain(
        "data", objective="bc", preset="smoke", updates=2, aux={"width": 4}, out="pre"
    )
    Path("pre/encoder.safetensors").rename("encoder.safetensors")
    shutil.copytree("run", "longer")
    longer = paceline.resume("longer", frames=260, trust=True)
    expected = {"values_at_260": values(longer), "data": paceline.data_info("data")["by_task"]}
    Path("expected.json").write_text(json.dumps(expected))
    for folder in ("pre", "longer", "run/tensorboard"):
        shutil.rmtree(folder)
    for file in ("report.html", "curve.png", "observation.png", ".lock", "best-policy.safetensors"):
        Path("run", file).unlink(missing_ok=True)
