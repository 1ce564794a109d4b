"""Which of a shard's rows can be drawn, and how likely each is."""

import numpy as np

from paceline_replay.ageing import Ageing
from paceline_replay.block import Block
from paceline_replay.trees import MaxTree, SumTree

_SMALLEST_PRIORITY = 1e-9  # A step with no error at all stays drawable.
_LARGEST_PRIORITY = 1e200  # Far below where a sum could overflow.


def check_priorities(priorities: np.ndarray) -> None:
    # A NaN among them is both their least and their largest.
    for extreme in (float(priorities.min(initial=0)), float(priorities.max(initial=0))):
        if not 0 <= extreme < _LARGEST_PRIORITY:
            raise ValueError(f"priorities must be finite and not negative: got {extreme}")


class Priorities:
    def __init__(self, slots: int, exponent: float) -> None:
        self._exponent = exponent
        self.uniform = SumTree(slots)
        self._masses = SumTree(slots) if exponent else self.uniform
        # Only values from the learner: new steps would hand an outlier on to each other for ever.
        self._learned = MaxTree(slots if exponent else 1)
        self.maximum_elsewhere = 0.0

    def prioritized_tree(self) -> SumTree:
        """Returns the tree that a prioritized batch is drawn from."""
        return self._masses

    def note_block(self, end_row: int, block: Block) -> None:
        """Takes note of a new block, whose rows end before `end_row`."""

    def _set_masses(self, slots: np.ndarray, masses: np.ndarray | float) -> None:
        self._masses.set(slots, masses)

    @property
    def maximum(self) -> float:
        return self._learned.root

    def enable(self, slots: np.ndarray) -> None:
        self.uniform.set(slots, 1.0)
        if self._exponent:
            self._set_masses(slots, max(self.maximum, self.maximum_elsewhere) or 1.0)

    def disable(self, slots: np.ndarray) -> None:
        self.uniform.set(slots, 0.0)
        if self._exponent:
            self._set_masses(slots, 0.0)
            self._learned.set(slots, 0.0)

    def update(self, slots: np.ndarray, priorities: np.ndarray) -> None:
        if self._exponent:
            masses = np.maximum(priorities.astype(np.float64), _SMALLEST_PRIORITY) ** self._exponent
            self._set_masses(slots, masses)
            self._learned.set(slots, masses)

    def export(self, slots: np.ndarray) -> np.ndarray:
        """Returns each slot's mass: zero if it cannot be drawn, negated if the learner has set
        it."""
        masses = self._masses.get(slots)
        return np.where(self._learned.get(slots) > 0, -masses, masses) if self._exponent else masses

    def restore(self, slots: np.ndarray, exported: np.ndarray) -> None:
        self.uniform.set(slots, exported != 0)
        if self._exponent:
            self._set_masses(slots, np.abs(exported))
            self._learned.set(slots, np.maximum(-exported, 0))


class AgedPriorities(Priorities):
    """Priorities whose prioritized draws also favour young steps, as DR.Q's do."""

    def __init__(self, slots: int, exponent: float, ageing: Ageing) -> None:
        super().__init__(slots, exponent)
        self._ageing, self._aged = ageing, SumTree(slots)
        self._stored_at = np.zeros(slots, np.int64)  # The count of steps, with the row's own.
        self._weights = np.ones(slots)
        self._steps = self._newest_slot = 0
        self._ageing_rows = 0  # The newest so many rows may not have reached the least weight.
        self._is_stale = False

    def note_block(self, end_row: int, block: Block) -> None:
        if not len(is_step := block.episode_steps() > 0):
            return
        slots = np.arange(end_row - len(is_step), end_row) % len(self._weights)
        self._stored_at[slots] = self._steps + 1 + is_step.cumsum()
        self._steps += int(is_step.sum())
        self._newest_slot, self._is_stale = int(slots[-1]), True
        self._ageing_rows = min(self._ageing_rows + len(slots), len(self._weights))

    def prioritized_tree(self) -> SumTree:
        if self._is_stale:
            slots = (self._newest_slot - np.arange(self._ageing_rows)) % len(self._weights)
            ages = self._steps - self._stored_at[slots]
            self._weights[slots] = self._ageing.weights(ages)
            self._aged.set(slots, self._masses.get(slots) * self._weights[slots])
            self._ageing_rows = int((ages < self._ageing.old_age_steps).sum())
            self._is_stale = False
        return self._aged

    def _set_masses(self, slots: np.ndarray, masses: np.ndarray | float) -> None:
        super()._set_masses(slots, masses)
        self._aged.set(slots, masses * self._weights[slots])
