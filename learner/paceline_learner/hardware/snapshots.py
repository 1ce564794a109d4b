"""Copies of weights that the next update need not wait for."""

import copy
import functools
from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from paceline_learner.divergence import require_finite
from paceline_learner.hardware.readback import record_event
from paceline_learner.state import on_host


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class WeightsCopy:
    """Weights copied on the device between updates. Another thread moves them to the host."""

    def __init__(
        self, tensors: Mapping[str, Tensor], losses: Mapping[str, Tensor], device: torch.device
    ) -> None:
        layout = torch.contiguous_format
        with torch.no_grad():
            self._tensors = {name: t.clone(memory_format=layout) for name, t in tensors.items()}
        self._losses = {name: total.clone() for name, total in losses.items()}
        self._stream = _side_stream(device) if device.type == "cuda" else None
        self._made = record_event(torch.cuda.current_stream(device)) if self._stream else None

    @contextmanager
    def _beside_updates(self) -> Iterator[None]:
        """Works on a side stream. On the updates' own, a transfer would hold them up."""
        if self._made is not None:
            self._made.synchronize()
        with torch.cuda.stream(self._stream):
            yield

    @property
    def names(self) -> Set[str]:
        return self._tensors.keys()

    def only(self, names: Set[str]) -> "WeightsCopy":
        """Returns a view of the tensors of these names, so that the others' memory can be freed."""
        part = copy.copy(self)
        part._tensors = {name: tensor for name, tensor in self._tensors.items() if name in names}
        return part

    def arrays(self, names: Set[str] | None = None) -> dict[str, np.ndarray]:
        """Brings the tensors of these names, or all, to the host, if they are finite."""
        with self._beside_updates():
            arrays = {
                name: on_host(tensor)
                for name, tensor in self._tensors.items()
                if names is None or name in names
            }
            require_finite(self._losses, arrays)
        return arrays

    def unchanged_since(self, earlier: "WeightsCopy", names: Set[str]) -> set[str]:
        """Returns those of the names whose tensors are equal in both copies, on the device."""
        with self._beside_updates():
            return {n for n in names if torch.equal(self._tensors[n], earlier._tensors[n])}
