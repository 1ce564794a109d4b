"""An environment's own actions, and how an agent's are mapped onto them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ActionRange:
    """An agent gives either an index into all the actions, or numbers from -1 to 1."""

    low: np.ndarray  # Both bounds have the shape and type of the environment's action.
    high: np.ndarray
    discrete: bool

    @property
    def is_whole(self) -> bool:
        return self.low.dtype.kind != "f"

    @property
    def size(self) -> int:
        return int(np.prod(self._counts)) if self.discrete else self.low.size

    @property
    def _counts(self) -> np.ndarray:
        return (self.high.astype(np.int64) - self.low + 1).ravel()

    def env_action(self, action: np.ndarray) -> np.ndarray:
        """From -1 to 1, each whole number of an integer range gets an equal share."""
        dtype = self.low.dtype
        if self.discrete:
            digits = np.reshape(np.unravel_index(action, tuple(self._counts)), self.low.shape)
            return np.asarray(self.low + digits, dtype)
        wide = np.float64 if self.is_whole else np.promote_types(dtype, np.float32)
        low, high = self.low.astype(wide), self.high.astype(wide)
        scaled = low + (action.reshape(low.shape) + 1) / 2 * (high - low + self.is_whole)
        return np.clip(np.floor(scaled) if self.is_whole else scaled, low, high).astype(dtype)
