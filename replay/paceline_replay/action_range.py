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
        """Converts one action as `env_actions` does."""
        return self.env_actions(np.asarray(action)[None])[0, ...]

    def env_actions(self, actions: np.ndarray) -> np.ndarray:
        """Converts N of an agent's actions to the environment's own. From -1 to 1, each whole
        number of an integer range gets an equal share."""
        dtype, shape = self.low.dtype, (len(actions), *self.low.shape)
        if self.discrete and not self.low.shape:
            return (self.low + actions).astype(dtype)
        if self.discrete:
            digits = np.array(np.unravel_index(actions, self._counts)).T.reshape(shape)
            return (self.low + digits).astype(dtype)
        wide = np.float64 if self.is_whole else np.promote_types(dtype, np.float32)
        low, high = self.low.astype(wide), self.high.astype(wide)
        scaled = low + (actions.reshape(shape) + 1) / 2 * (high - low + self.is_whole)
        return np.clip(np.floor(scaled) if self.is_whole else scaled, low, high).astype(dtype)

    def agent_actions(self, env_actions: np.ndarray) -> np.ndarray:
        """The inverse of `env_actions`."""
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
