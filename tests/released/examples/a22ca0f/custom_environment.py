"""Train on an environment of your own: python examples/custom_environment.py"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import paceline

CELLS, CELL_PIXELS = 5, 8


class Catch(gymnasium.Env):
    """A ball falls, and a paddle must be under it."""

    observation_space = spaces.Box(0, 255, (CELLS * CELL_PIXELS,) * 2, np.uint8)
    action_space = spaces.Discrete(3)  # Left, stay, right.

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)  # Draw from `np_random` alone, so that a run can be repeated.
        self.row, self.column, self.paddle = 0, self.np_random.integers(CELLS), CELLS // 2
        return self._picture(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.row, self.paddle = self.row + 1, np.clip(self.paddle + action - 1, 0, CELLS - 1)
        landed = self.row == CELLS - 1
        caught = bool(landed and self.paddle == self.column)
        return self._picture(), float(caught), landed, False, {"success": caught}

    def _picture(self) -> np.ndarray:
        cells = np.zeros((CELLS, CELLS), np.uint8)
        cells[-1, self.paddle], cells[self.row, self.column] = 128, 255
        return cells.repeat(CELL_PIXELS, 0).repeat(CELL_PIXELS, 1)


if __name__ == "__main__":
    run = paceline.train("gym:custom_environment:Catch-v0", preset="smoke", serial=True)
    print(f"Caught {run.summary['eval_success']:.0%}. See {run.path / 'report.html'}")
else:  # Paceline imports this file by its name, in every worker.
    gymnasium.register("Catch-v0", Catch)
