"""Reads the `info` dictionaries of single environments as an array for each key."""

import itertools
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from paceline_actors.envs.simulator import LARGEST_NUMBER

_PLAIN_TYPES = {bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64}


def are_plain_numbers(values: Sequence[Any]) -> bool:
    """Whether NumPy can read all of these values in one call, with no look at each."""
    return _PLAIN_TYPES.issuperset(map(type, values))


def _number_or_nan(value: Any) -> float:
    if hasattr(value, "item") and set(getattr(value, "shape", [0])) <= {1}:
        value = value.item()  # An array or a tensor of one number.
    return float(value) if isinstance(value, Real | np.bool_) else np.nan


def numbers_in(
    infos: Sequence[Mapping[Any, Any] | None], prefix: str = ""
) -> dict[str, np.ndarray]:
    """Returns by name the finite scalars of `infos`, and those of the dictionaries directly in
    them. Each array has an entry for each `info`, which is NaN if that has no such number."""
    numbers: dict[str, np.ndarray] = {}
    for key in dict.fromkeys(itertools.chain.from_iterable(filter(None, infos))):
        values = [info.get(key, np.nan) if info else np.nan for info in infos]
        if not are_plain_numbers(values):
            if not prefix:
                inner = [value if isinstance(value, Mapping) else None for value in values]
                numbers |= numbers_in(inner, f"{key}/")
            values = list(map(_number_or_nan, values))
        column = np.array(values, np.float64)
        if (is_finite := np.abs(column) < LARGEST_NUMBER).any():
            numbers[f"{prefix}{key}"] = np.where(is_finite, column, np.nan)
    return numbers
