"""Wrote this folder with release 3328456, whose policy of format 3 does not name its task."""

import json
import shutil
import tempfile
from pathlib import Path

import paceline

if __name__ == "__main__":
    here, options = Path(__file__).parent, {"eval.video": False, "eval.episodes": 4}
    with tempfile.TemporaryDirectory() as folder:
        run = paceline.train("gym:CartPole-v1", preset="smoke", serial=True, out=folder, **options)
        for name in ("policy.safetensors", "config.yaml"):
            shutil.copy(run.path / name, here)
        (here / "expected.json").write_text(json.dumps(paceline.evaluate(run)["returns"]) + "\n")
