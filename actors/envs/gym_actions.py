"""Turns the agent's actions into those of a Gymnasium space."""

import numpy as np
from gymnasium import spaces

from actors.tasks import Task
from paceline_base.errors import InputError

_UNBOUNDED = 1e9  # Such a bound stands for none, as the largest float32 or int32 does.


def require_usable(space: spaces.Space, task: Task) -> None:
    if not isinstance(space, spaces.Discrete | spaces.Box):
        raise InputError(
            f"{task} acts in {space} from {type(space).__module__}, but Paceline needs "
            "Gymnasium's Discrete or a bounded Box. Its TransformAction wrapper converts actions."
        )
    if isinstance(space, spaces.Box):
        bounds = np.array([space.low, space.high], np.float64)
        if not (np.abs(bounds) < _UNBOUNDED).all():
            raise InputError(
                f"{task} acts in {space}, but Paceline needs a bounded Box: it spreads actions "
                f"over the whole range. Declare the range that matters, within ±{_UNBOUNDED:g}."
            )


def into_box(action: np.ndarray, space: spaces.Box) -> np.ndarray:
    """From -1 to 1, onto the box. Each whole number of an integer box gets an equal share."""
    is_whole = space.dtype is not None and space.dtype.kind != "f"
    wide = np.float64 if is_whole else np.promote_types(space.low.dtype, np.float32)
    low, high = space.low.astype(wide), space.high.astype(wide)
    share = (action.reshape(space.shape) + 1) / 2
    scaled = np.floor(low + share * (high - low + 1)) if is_whole else low + share * (high - low)
    return np.clip(scaled, low, high).astype(space.dtype)
