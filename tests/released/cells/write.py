"""Wrote this folder with release 05e0289, whose cell modules are of format 1."""

import shutil
import tempfile
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell

CELL = """
import gymnasium, numpy as np, paceline

PRIZES = {"each step": 3.0}

class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), PRIZES["each step"], True, False, {}

small = {"hidden_size": 4, "field_size": 4, "atoms": 3}
paceline.train(Corridor, preset="smoke", serial=True, frames=8, agent=small, out=%r)
"""

if __name__ == "__main__":
    here = Path(__file__).parent
    with tempfile.TemporaryDirectory() as folder:
        InteractiveShell.instance().run_cell(CELL % folder, store_history=True).raise_error()
        shutil.copytree(Path(folder, "code"), here / "code")
        for name in ("policy.safetensors", "config.yaml"):
            shutil.copy(Path(folder, name), here)
