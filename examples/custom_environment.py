"""Train on an environment of your own: python examples/custom_environment.py"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import paceline

SIDE_PIXELS = 40


class Catch(gymnasium.Env):
    """A ball falls, and a paddle must be under it."""

    observation_space = spaces.Box(0, 255, (SIDE_PIXELS, SIDE_PIXELS), np.uint8)
    action_space = spaces.Discrete(3)  # Left, stay, right.

    def __init__(self, cells: int = 5) -> None:  # A run sets it with env.kwargs.cells.
        self.cells = cells

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)  # Draw from `np_random` alone, so that a run can be repeated.
        self.row, self.column, self.paddle = 0, self.np_random.integers(self.cells), self.cells // 2
        return self._picture(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.row, self.paddle = self.row + 1, np.clip(self.paddle + action - 1, 0, self.cells - 1)
        landed = self.row == self.cells - 1
        caught = bool(landed and self.paddle == self.column)
        return self._picture(), float(caught), landed, False, {"success": caught}

    def _picture(self) -> np.ndarray:
        grid = np.zeros((self.cells, self.cells), np.uint8)
        grid[-1, self.paddle], grid[self.row, self.column] = 128, 255
        cell_of_pixel = np.arange(SIDE_PIXELS) * self.cells // SIDE_PIXELS
        return grid[cell_of_pixel][:, cell_of_pixel]


if __name__ == "__main__":
    run = paceline.train("gym:custom_environment:Catch-v0", preset="smoke", serial=True)
    print(f"Caught {run.summary['eval_success']:.0%}. See {run.path / 'report.html'}")
else:  # Paceline imports this file by its name, in every worker.
    gymnasium.register("Catch-v0", Catch)
