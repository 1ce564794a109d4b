"""What actors and evaluators need of whatever chooses their actions."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class _Player(Protocol):
    """Observations and actions have a row for each environment."""

    def begin_episodes(self, rows: Sequence[int] | None = None) -> None:
        """Starts new episodes in the given rows of the batch, or in all of them."""

    def observe(self, actions: np.ndarray, rewards: Sequence[float]) -> None:
        """The actions that were really taken, and their learning rewards."""


class Explorer(_Player, Protocol):
    @property
    def outputs(self) -> np.ndarray | None:
        """The network's, behind the last actions. None if they were drawn at random."""

    def explore(self, observations: np.ndarray, global_step: int) -> np.ndarray:
        """Actions for training."""


class Player(_Player, Protocol):
    def exploit(
        self, observations: np.ndarray, rngs: Sequence[np.random.Generator] = ()
    ) -> np.ndarray:
        """Actions for evaluation. With `rngs`, each of the first rows draws from its own."""
