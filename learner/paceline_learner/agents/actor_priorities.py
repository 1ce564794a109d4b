"""Ape-X's first priorities: n-step errors of the action values that an actor computed to act."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from paceline_replay.columns import TERMINAL, Column

# The value of the action that was taken, and the best value. A random action has neither.
ACTION_VALUES = {"action_values": Column((2,), fill=math.nan)}


def n_step_errors(steps: Sequence[dict[str, Any]], n_step: int, discount: float) -> np.ndarray:
    """Returns the absolute TD error of each of an episode's latest steps, or NaN if not known.

    The state after the newest step has no value yet, so the last returns are shorter.
    """
    taken, best = np.array([step["action_values"] for step in steps], float).T.tolist()

    def target(start: int) -> float:
        earned, factor, known = 0.0, 1.0, math.nan
        for index in range(start, min(start + n_step, len(steps))):
            earned, factor = earned + factor * float(steps[index]["rewards"]), factor * discount
            if steps[index]["flags"] & TERMINAL:
                return earned
            if index + 1 < len(steps):
                known = earned + factor * best[index + 1]
        return known

    return np.array([abs(target(start) - value) for start, value in enumerate(taken)])
