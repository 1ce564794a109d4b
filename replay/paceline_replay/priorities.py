"""Which of a shard's rows can be drawn, and how likely each is."""

import numpy as np

from paceline_replay.trees import MaxTree, SumTree

_SMALLEST_PRIORITY = 1e-9  # A step with no error at all stays drawable.
_LARGEST_PRIORITY = 1e200  # Far below where a sum could overflow.


def check_priorities(priorities: np.ndarray) -> None:
    valid = (priorities >= 0) & (priorities.astype(np.float64) < _LARGEST_PRIORITY)
    if not valid.all():
        raise ValueError(f"priorities must be finite and not negative: got {priorities[~valid][0]}")


class Priorities:
    def __init__(self, slots: int, exponent: float) -> None:
        self._exponent = exponent
        self.uniform = SumTree(slots)
        self.prioritized = SumTree(slots) if exponent else self.uniform
        # Only values from the learner: new steps would hand an outlier on to each other for ever.
        self._learned = MaxTree(slots if exponent else 1)
        self.maximum_elsewhere = 0.0

    @property
    def maximum(self) -> float:
        return self._learned.root

    def enable(self, slots: np.ndarray) -> None:
        self.uniform.set(slots, 1.0)
        if self._exponent:
            self.prioritized.set(slots, max(self.maximum, self.maximum_elsewhere) or 1.0)

    def disable(self, slots: np.ndarray) -> None:
        self.restore(slots, np.zeros(len(slots)))

    def update(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        if self._exponent:
            masses = np.maximum(priorities.astype(np.float64), _SMALLEST_PRIORITY) ** self._exponent
            self.prioritized.set(slots, masses)
            self._learned.set(slots, masses)

    def export(self, slots: np.ndarray) -> np.ndarray:
        """Returns each slot's mass: zero if it cannot be drawn, negated if the learner has set
        it."""
        masses = self.prioritized.get(slots)
        return np.where(self._learned.get(slots) > 0, -masses, masses) if self._exponent else masses

    def restore(self, slots: np.ndarray, exported: np.ndarray) -> None:
        self.uniform.set(slots, exported != 0)
        if self._exponent:
            self.prioritized.set(slots, np.abs(exported))
            self._learned.set(slots, np.maximum(-exported, 0))
