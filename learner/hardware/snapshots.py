"""Copies of weights that the next update need not wait for."""

import functools
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from learner.divergence import require_finite


@functools.cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class WeightsCopy:
    """Weights copied on the device between updates. Another thread moves them to the host."""

    def __init__(
        self, tensors: Mapping[str, Tensor], losses: Mapping[str, Tensor], device: torch.device
    ) -> None:
        layout = torch.contiguous_format
        self._tensors = {
            name: tensor.clone(memory_format=layout) for name, tensor in tensors.items()
        }
        self._losses = dict(losses)
        self._stream = _side_stream(device) if device.type == "cuda" else None
        self._made = torch.cuda.current_stream(device).record_event() if self._stream else None

    def arrays(self) -> dict[str, np.ndarray]:
        if self._made is not None:
            self._made.synchronize()
        # On the updates' own stream, the transfer would queue behind some and hold up the rest.
        with torch.cuda.stream(self._stream):
            arrays = {
                name: tensor.cpu().contiguous().numpy() for name, tensor in self._tensors.items()
            }
            require_finite(self._losses, arrays)
        return arrays
