"""Ape-X's first priorities: n-step errors of the action values that an actor computed to act."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

# The value of the action taken, the best value, the reward, and whether it cuts the bootstrap.
Step = tuple[float, float, float, bool]


@dataclass(frozen=True)
class PriorityRule:
    n_step: int
    discount: float
    horizon_steps: int  # For so long a step waits in its shard before it can be drawn.


class FirstPriorities:
    """Computes the first priorities of one episode's steps, from the values that the actor saw."""

    def __init__(self, rule: PriorityRule, steps: Iterable[Step] = ()) -> None:
        self._rule = rule
        self.steps = list(steps)

    def add(self, values: np.ndarray | None, action: int, reward: float, cuts: bool) -> None:
        """`values` is None if the action was drawn at random."""
        taken, best = (math.nan,) * 2 if values is None else (values[action], values.max())
        self.steps.append((float(taken), float(best), float(reward), bool(cuts)))

    def take(self) -> np.ndarray:
        """Returns the priority of each step that may still be waiting, the newest last. NaN stands
        for not known."""
        errors = np.array([self._error(start) for start in range(len(self.steps))], np.float32)
        del self.steps[: -self._rule.horizon_steps]
        return errors

    def _error(self, start: int) -> float:
        """The state after the newest step has no value yet, so the last returns are shorter."""
        steps, earned, factor, target = self.steps, 0.0, 1.0, math.nan
        for index in range(start, min(start + self._rule.n_step, len(steps))):
            _, _, reward, cuts = steps[index]
            earned, factor = earned + factor * reward, factor * self._rule.discount
            if cuts:
                return abs(earned - steps[start][0])
            if index + 1 < len(steps):
                target = earned + factor * steps[index + 1][1]
        return abs(target - steps[start][0])
