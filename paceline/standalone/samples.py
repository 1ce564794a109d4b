"""What `paceline.Replay` returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Sample:
    """B steps, as NumPy arrays. A value's target is `returns + discounts * V(next_observations)`.

    Attributes:
        observations: The (B, ...) observations at each step, or a dictionary of such arrays.
        actions: The (B, ...) actions that were taken from them.
        returns: The (B,) discounted sums of the rewards of up to `n_step` steps.
        discounts: (B,) factors, which are zero after a termination, and not after a time limit.
        next_observations: The observations that those steps led to.
        weights: The (B,) importance weights, of which the largest is 1.
        keys: What `update_priorities` and `update_column` know these steps by.
    """

    observations: Any
    actions: np.ndarray
    returns: np.ndarray
    discounts: np.ndarray
    next_observations: Any
    weights: np.ndarray
    keys: np.ndarray


@dataclass(frozen=True)
class SampleWithColumns(Sample):
    """The `Sample` of a replay that has columns of its own.

    Attributes:
        columns: The (B, ...) values of each declared column at the sampled steps.
    """

    columns: dict[str, np.ndarray]


@dataclass(frozen=True)
class Sequences:
    """B sequences of T steps, the burn-in first, as NumPy arrays.

    Attributes:
        observations: The (B, T + 1, ...) observations, or a dictionary of such arrays.
        actions: (B, T, ...). Action k leads from observation k to observation k + 1.
        rewards: The (B, T) rewards that followed the actions.
        terminal: (B, T) whether each step terminated its episode.
        mask: (B, T) whether each step is real, and not padding before or after its episode.
        is_first: (B, T + 1) whether each observation is the first of its episode.
        columns: Each declared column's (B, T, ...) values, or with `every_steps=n` every nth.
        weights: The (B,) importance weights, of which the largest is 1.
        keys: What `update_priorities` and `update_column` know these sequences by.
    """

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    terminal: np.ndarray
    mask: np.ndarray
    is_first: np.ndarray
    columns: dict[str, np.ndarray]
    weights: np.ndarray
    keys: np.ndarray
