"""Weights in a mapped file, for actors on the learner's own machine.

The file has no name in any folder, so it goes with the learner's process however that ends.
"""

import math
import mmap
import os
import secrets
import struct
import tempfile
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

Load = Callable[[Mapping[str, np.ndarray]], object]  # It must copy what it keeps.
_STAMP = struct.Struct("<q")


class WeightsLocation(NamedTuple):
    path: str
    name: str  # On another machine the path can lead to some other file.
    offset: int
    stamp: int  # The first bytes there, until newer weights begin to replace these.
    arrays: list[Any]  # The name, shape, dtype and offset of each.


def _place_bytes(weights: Mapping[str, np.ndarray]) -> int:
    return _STAMP.size + sum(array.nbytes for array in weights.values())


class MappedWeightsWriter:
    """Writes weights to two places in turn, so that one can be read while the other is written."""

    def __init__(self) -> None:
        self._name = f"paceline-weights-{secrets.token_hex(8)}"
        descriptor, path = tempfile.mkstemp(prefix=self._name)
        os.unlink(path)
        self._file = open(descriptor, "wb", 0)  # noqa: SIM115 - it lasts as long as the writer
        self._stamp = self._place_bytes = 0

    def fits(self, weights: Mapping[str, np.ndarray]) -> bool:
        """Returns whether these weights are as large as the first that were put here."""
        return self._place_bytes in (0, _place_bytes(weights))

    def put(self, weights: Mapping[str, np.ndarray]) -> WeightsLocation:
        self._stamp += 1
        place_bytes = self._place_bytes = _place_bytes(weights)
        if self._stamp == 1:  # Readers map it once, so it never grows.
            self._file.truncate(2 * place_bytes)
        start = self._file.seek(self._stamp % 2 * place_bytes)
        offset, arrays = start + self._file.write(_STAMP.pack(self._stamp)), []
        for name, array in weights.items():
            arrays.append((name, array.shape, array.dtype.str, offset))
            unwritten = array.ravel().view(np.uint8).data
            while unwritten:
                unwritten = unwritten[self._file.write(unwritten) :]
            offset += array.nbytes
        path = f"/proc/{os.getpid()}/fd/{self._file.fileno()}"
        return WeightsLocation(path, self._name, start, self._stamp, arrays)


class MappedWeightsReader:
    def __init__(self) -> None:
        self._name: str | None = None
        self._memory: Any = b""

    def reaches(self, place: WeightsLocation) -> bool:
        if place.name != self._name:
            try:
                if place.name not in os.readlink(place.path):
                    return False
                with open(place.path, "rb") as file:
                    self._memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except OSError:
                return False
            self._name = place.name
        return True

    def read(self, place: WeightsLocation, load: Load) -> bool:
        """Loads the weights, once `reaches` is true. Returns False if they were replaced meanwhile,
        so that what was loaded is a mix."""
        load(
            {
                name: np.frombuffer(self._memory, dtype, math.prod(shape), offset).reshape(shape)
                for name, shape, dtype, offset in place.arrays
            }
        )
        return _STAMP.unpack_from(self._memory, place.offset) == (place.stamp,)
