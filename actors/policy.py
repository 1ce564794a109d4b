"""What actors and the evaluator need of a policy."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np


class Policy(Protocol):
    def explore(self, observations: np.ndarray, global_step: int) -> np.ndarray:
        """Training actions for a batch of observations."""


class EpisodePolicy(Protocol):
    """One that follows a single episode, and may remember it."""

    def begin_episode(self) -> None: ...
    def exploit(self, observations: np.ndarray) -> np.ndarray: ...
    def observe(self, action: np.ndarray | None, reward: float) -> None: ...


class ScoredPolicy(EpisodePolicy, Protocol):
    def exploit(
        self, observations: np.ndarray, rngs: Sequence[np.random.Generator] = ()
    ) -> np.ndarray:
        """With `rngs`, each of the first rows draws from a stream of its own."""
