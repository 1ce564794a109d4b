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
        """Converts an agent's action to the environment's own. From -1 to 1, each whole number of
        an integer range gets an equal share."""
        dtype = self.low.dtype
        if self.discrete:
            digits = np.reshape(np.unravel_index(action, tuple(self._counts)), self.low.shape)
            return np.asarray(self.low + digits, dtype)
        wide = np.float64 if self.is_whole else np.promote_types(dtype, np.float32)
        low, high = self.low.astype(wide), self.high.astype(wide)
        scaled = low + (action.reshape(low.shape) + 1) / 2 * (high - low + self.is_whole)
        return np.clip(np.floor(scaled) if self.is_whole else scaled, low, high).astype(dtype)

    def agent_actions(self, env_actions: np.ndarray) -> np.ndarray:
        """The inverse of `env_action`, for a row of actions at each step."""
        values = env_actions.reshape(len(env_actions), -1).astype(np.float64)
        if values.shape[1] != self.low.size:
            raise ValueError(
                f"its actions have {values.shape[1]} numbers, and the task's have {self.low.size}"
            )
        low, high = (bound.ravel().astype(np.float64) for bound in (self.low, self.high))
        if self.discrete:
            if not ((values == values.round()) & (low <= values) & (values <= high)).all():
                raise ValueError(f"it has an action that is not one of the task's {self.size}")
            return np.ravel_multi_index(tuple((values - low).astype(int).T), tuple(self._counts))
        span = high - low + self.is_whole
        return (2 * values - low - high) / np.where(span, span, 1)
