"""Ape-X's first priorities: n-step errors of the action values that an actor computed to act."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from paceline_replay.columns import TERMINAL, Column

# The value of the action that was taken, and the best value. A random action has neither.
ACTION_VALUES = {"action_values": Column((2,), fill=math.nan)}
# The reward that those values count as 1, if they are not in the task's own unit.
REWARD_UNIT = {"reward_unit": Column(fill=math.nan)}


def taken_and_best(values: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Returns the column of `ACTION_VALUES`, given (B, actions) values and the actions taken."""
    return np.stack([values[np.arange(len(values)), actions], values.max(1)], axis=1)


def n_step_errors(
    steps: Sequence[dict[str, Any]],
    n_step: int,
    discount: float,
    rescale: Callable[[np.ndarray], np.ndarray] = np.positive,
    undo_rescaling: Callable[[np.ndarray], np.ndarray] = np.positive,
) -> np.ndarray:
    """Returns the absolute TD error of each of an episode's latest steps, or NaN if not known.

    The state after the newest step has no value yet, so the last returns are shorter. If the
    recorded values are rescaled or have a unit of their own, then so do the errors.
    """
    taken, recorded_best = np.array([step["action_values"] for step in steps], float).T
    best = undo_rescaling(recorded_best).tolist()
    # A unit of 0 is not known yet.
    rewards = [float(s["rewards"]) / (float(s.get("reward_unit", 1)) or math.nan) for s in steps]

    def target(start: int) -> float:
        earned, factor, known = 0.0, 1.0, math.nan
        for index in range(start, min(start + n_step, len(steps))):
            earned, factor = earned + factor * rewards[index], factor * discount
            if steps[index]["flags"] & TERMINAL:
                return earned
            if index + 1 < len(steps):
                known = earned + factor * best[index + 1]
        return known

    return abs(rescale(np.array([target(start) for start in range(len(steps))])) - taken)
