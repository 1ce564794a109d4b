"""The rule by which DR.Q draws young steps more often than old ones."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ageing:
    """Multiplies a step's chance by `decay` for each later step, down to `least_weight`."""

    decay: float
    least_weight: float

    def of_one_shard(self, shards: int) -> "Ageing":
        """Returns the rule for a shard, which counts only its own equal share of the steps."""
        return Ageing(self.decay**shards, self.least_weight)

    @property
    def old_age_steps(self) -> int:
        """The age from which a step's weight falls no further."""
        return math.ceil(math.log(self.least_weight) / math.log(self.decay)) + 1

    def weights(self, ages_steps: np.ndarray) -> np.ndarray:
        return np.maximum(self.decay**ages_steps, self.least_weight)
