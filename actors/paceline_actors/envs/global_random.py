"""Gives an environment that draws from `np.random` or `random` streams of its own."""

import ctypes
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

_TWISTER_BYTES = 625 * 4  # The words of a Mersenne Twister's key, and its position among them.


def _swap(states: tuple[Any, Any]) -> tuple[Any, Any]:
    before = (random.getstate(), np.random.get_bit_generator())  # type: ignore[attr-defined]
    random.setstate(states[0])
    # Copying NumPy's state would take far longer. Its stubs lack these two public functions.
    np.random.set_bit_generator(states[1])  # type: ignore[attr-defined]
    return before


class GlobalRandom:
    """Private states of the global generators, whose draws neither depend on those of the rest of
    the process nor use them up."""

    def __init__(self, seed: int) -> None:
        self._states = (random.Random(seed).getstate(), np.random.MT19937(seed))
        self._first_fingerprint = self._fingerprint()

    def _fingerprint(self) -> tuple[Any, bytes]:
        # NumPy's own `state` takes five times as long as a cheap environment's step.
        address = self._states[1].ctypes.state_address
        return self._states[0], ctypes.string_at(address, _TWISTER_BYTES)

    @property
    def was_drawn_from(self) -> bool:
        return self._fingerprint() != self._first_fingerprint

    @contextmanager
    def installed(self) -> Iterator[None]:
        others = _swap(self._states)
        try:
            yield
        finally:
            self._states = _swap(others)
