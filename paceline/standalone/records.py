"""Lays any array, or dictionary of arrays, out as a frame of bytes, and back. Nothing is lost."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paceline_base.errors import InputError

_LONE = "observation"


def _by_name(observation: Any) -> dict[str, np.ndarray]:
    parts = observation if isinstance(observation, Mapping) else {_LONE: observation}
    return {name: np.asarray(part) for name, part in parts.items()}


class RecordLayout:
    def __init__(self, example: Any) -> None:
        self._is_dictionary = isinstance(example, Mapping)
        parts = _by_name(example)
        if not all(part.dtype.kind in "biuf" for part in parts.values()):
            raise InputError("Replay takes an array of numbers, or a flat dictionary of them.")
        self.dtype = np.dtype([(name, part.dtype, part.shape) for name, part in parts.items()])

    def to_frame(self, observation: Any) -> np.ndarray:
        record, parts = np.zeros(1, self.dtype), _by_name(observation)
        for name in {*parts, *(self.dtype.names or ())}:
            if name not in (self.dtype.names or ()):
                raise InputError(f"Replay was given {name}, which its example did not have.")
            part, wanted = parts.get(name), self.dtype[name]
            fits = part is not None and part.shape == wanted.shape
            if not (fits and np.can_cast(parts[name].dtype, wanted.base, "same_kind")):
                found = "nothing" if part is None else f"{part.dtype} {part.shape}"
                raise InputError(f"Replay expects {wanted} as {name}, and was given {found}.")
            record[name] = part
            if wanted.base.kind in "iu" and not np.array_equal(record[name][0], parts[name]):
                raise InputError(
                    f"Replay was given a number as {name} that {wanted.base} cannot hold."
                )
        return record.view(np.uint8).reshape(1, 1, -1)

    def from_frames(self, frames: np.ndarray) -> Any:
        """Returns the observations in these frames, and keeps any leading axes."""
        records = frames[..., 0, 0, :].view(self.dtype)[..., 0]
        parts = {name: records[name].copy() for name in self.dtype.names or ()}
        return parts if self._is_dictionary else parts[_LONE]


class ActionLayout:
    """Lays an action out as the numbers that replay stores, and back.

    Replay keeps an array of actions as float32, which is not exact beyond 2²⁴. So an array of whole
    numbers is stored as its bytes.
    """

    def __init__(self, example: Any) -> None:
        self._example = example = np.asarray(example)
        self.is_index = example.dtype.kind != "f" and not example.shape
        self._as_bytes = example.dtype.kind != "f" and not self.is_index
        self.size = example.nbytes if self._as_bytes else example.size

    def to_numbers(self, action: Any) -> np.ndarray:
        given, dtype = np.asarray(action), self._example.dtype
        is_valid = given.dtype.kind in "biuf" and given.size == self._example.size
        if not (is_valid and np.isfinite(given).all()):
            raise InputError(f"The action {action!r} has the wrong size or is not finite.")
        typed = given.astype(dtype).ravel()
        if dtype.kind != "f" and not np.array_equal(typed, given.ravel()):
            raise InputError(f"The action {action!r} is not of whole numbers that {dtype} holds.")
        return typed.view(np.uint8) if self._as_bytes else typed[0] if self.is_index else typed

    def from_numbers(self, rows: np.ndarray) -> np.ndarray:
        dtype = self._example.dtype
        actions = (
            rows.astype(np.uint8, order="C").view(dtype) if self._as_bytes else rows.astype(dtype)
        )
        return actions.reshape(len(rows), *self._example.shape)
