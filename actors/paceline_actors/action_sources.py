"""What actors and evaluators need of whatever chooses their actions."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from paceline_actors.envs.arrays import Array
from paceline_replay.columns import Columns


class _ActionSource(Protocol):
    """Observations and actions have a row for each environment."""

    def begin_episodes(self, rows: np.ndarray | None = None) -> None:
        """Starts new episodes in the given rows of the batch, or in all of them."""

    def observe(self, actions: np.ndarray, rewards: ArrayLike) -> None:
        """Takes note of the actions that were really taken, and of their learning rewards."""


class Explorer(_ActionSource, Protocol):
    def explore(self, observations: Array, global_step: int) -> tuple[np.ndarray, Columns]:
        """Returns actions for training, and the extra columns that the policy recorded."""


class Exploiter(_ActionSource, Protocol):
    def exploit(self, observations: Array, rngs: Sequence[np.random.Generator] = ()) -> np.ndarray:
        """Returns actions for evaluation. Each of the first rows draws from its own of `rngs`."""
