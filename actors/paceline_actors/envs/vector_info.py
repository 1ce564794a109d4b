"""Reads the `info` of a Gymnasium vector environment, which has an array for each key."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paceline_actors.envs.simulator import LARGEST_NUMBER, as_array

FINAL_OBSERVATION_KEYS = ("final_obs", "final_observation")  # Gymnasium's, and ManiSkill's.
_FINAL_INFO = "final_info"


def final_observation_key(info: Mapping[Any, Any]) -> str:
    """Returns the key under which `info` has the ended episodes' last observations, or ""."""
    return next((key for key in FINAL_OBSERVATION_KEYS if info.get(key) is not None), "")


def is_given(info: Mapping[Any, Any], key: str, envs: int) -> np.ndarray:
    """Whether each environment gave this key. Gymnasium says so under `_key`."""
    return np.broadcast_to(as_array(info.get(f"_{key}", key in info)), envs).astype(bool)


def may_be_column(value: Any, envs: int) -> bool:
    """Whether a value has the shape of one number for each environment."""
    return tuple(getattr(value, "shape", ())) in ((envs,), (envs, 1))


def _numbers_in(info: Mapping[Any, Any], envs: int, prefix: str = "") -> dict[str, np.ndarray]:
    numbers: dict[str, np.ndarray] = {}
    for key, value in info.items():
        if str(key).startswith("_") or key in (*FINAL_OBSERVATION_KEYS, _FINAL_INFO):
            continue
        if isinstance(value, Mapping) and not prefix:
            numbers |= _numbers_in(value, envs, f"{key}/")
        if may_be_column(value, envs) and (array := as_array(value).ravel()).dtype.kind in "biuf":
            values = array.astype(np.float64)
            is_known = is_given(info, key, envs) & (np.abs(values) < LARGEST_NUMBER)
            numbers[f"{prefix}{key}"] = np.where(is_known, values, np.nan)
    return numbers


def step_numbers(info: Mapping[Any, Any], was_reset: np.ndarray) -> dict[str, np.ndarray]:
    """Returns by name the (N,) numbers of the steps that were taken, with NaN for none.

    Where an environment was reset in the same call, its step's numbers are in `final_info`.
    """
    numbers = _numbers_in(info, envs := len(was_reset))
    if not (was_reset.any() and isinstance(info.get(_FINAL_INFO), Mapping)):
        return numbers
    final = _numbers_in(info[_FINAL_INFO], envs)
    return {
        name: np.where(was_reset, final.get(name, np.nan), numbers.get(name, np.nan))
        for name in numbers | final
    }
