"""Turns a vector environment's observations into frames, on the device where it keeps them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from paceline_actors.envs.arrays import Array, beside, download, is_on_gpu, namespace
from paceline_actors.envs.gym_observations import FieldReader
from paceline_actors.envs.vector_info import may_be_column
from paceline_base.errors import EnvError


class UncheckedFrames(NamedTuple):
    """Frames whose checks have not been looked at, since on a GPU that would need a wait."""

    frames: Array
    checks: list[tuple[Array, Callable[[], str]]]  # Whether each passed, and its problem if not.


class VectorFrames:
    """Reads the frames of N environments, and moves arrays between their device and the host."""

    def __init__(self, reader: FieldReader, envs: int, refusal: Callable[[str], EnvError]) -> None:
        self._reader, self._envs, self._refusal = reader, envs, refusal
        self._tensor: Any = None  # One of the simulator's own, if it works on torch's tensors.
        self.is_on_gpu = False

    def follow(self, observations: Any) -> None:
        """Learns from a batch of observations which arrays the simulator works on."""
        self._tensor = self._reader.find_tensor(observations)
        self.is_on_gpu = is_on_gpu(self._tensor)

    def for_simulator(self, array: np.ndarray) -> Any:
        return array if self._tensor is None else beside(array, self._tensor)

    def read(self, observations: Any) -> UncheckedFrames:
        """Returns a copy of a batch of observations, since simulators reuse their buffers."""
        reader, checks = self._reader, list[tuple[Array, Callable[[], str]]]()
        try:
            if not self.is_on_gpu:
                values = reader.read(observations, self._envs)
                return UncheckedFrames(reader.fields.pack_rows(values), checks)
            values = reader.read_on_gpu(
                observations, self._envs, self._tensor, lambda *check: checks.append(check)
            )
        except ValueError as error:
            return UncheckedFrames(None, [(False, error.__str__)])
        return UncheckedFrames(reader.fields.pack_rows(values, namespace(self._tensor)), checks)

    def to_host(self, *values: Any) -> Any:
        """Brings frames, and any numbers of each environment among these values, in one copy."""
        if not self.is_on_gpu:
            return values
        frames = {id(value.frames) for value in values if isinstance(value, UncheckedFrames)}
        return download(
            values, lambda t: id(t) in frames or not t.ndim or may_be_column(t, self._envs)
        )

    def checked(self, on_host: UncheckedFrames) -> np.ndarray:
        for is_valid, problem in on_host.checks:
            if not is_valid:
                raise self._refusal(problem())
        return on_host.frames

    def read_checked(self, observations: Any) -> tuple[Array, np.ndarray]:
        """Returns the frames on the simulator's device, and the same on the host."""
        read = self.read(observations)
        return read.frames, self.checked(*self.to_host(read))
