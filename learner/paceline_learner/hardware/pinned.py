"""Page-locked memory to decode into: one draw fills a side while the draw before is copied."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch

_HEADROOM = 1.25  # Batches differ in how many distinct frames they have.


class Event(Protocol):
    def query(self) -> bool: ...
    def synchronize(self) -> None: ...


@dataclass
class _Side:
    buffers: list[np.ndarray] = field(default_factory=list)
    taken: int = 0
    copied: Event | None = None


def _pinned_bytes(count: int) -> np.ndarray:
    return torch.empty(count, dtype=torch.uint8, pin_memory=True).numpy()


class DoubleBuffer:
    def __init__(self, allocate: Callable[[int], np.ndarray] = _pinned_bytes) -> None:
        self._allocate = allocate
        self._sides = deque([_Side(), _Side()])

    def take(self, shape: tuple[int, ...]) -> np.ndarray:
        """A uint8 array that stays untouched until the copy that `swap` names has finished."""
        side, size = self._sides[0], math.prod(shape)
        if side.copied is not None:
            side.copied.synchronize()
            side.copied = None
        if side.taken == len(side.buffers):
            side.buffers.append(np.empty(0, np.uint8))
        if len(side.buffers[side.taken]) < size:
            side.buffers[side.taken] = self._allocate(int(size * _HEADROOM))
        side.taken += 1
        return side.buffers[side.taken - 1][:size].reshape(shape)

    def swap(self, copied: Event) -> None:
        self._sides[0].copied, self._sides[0].taken = copied, 0
        self._sides.rotate()
