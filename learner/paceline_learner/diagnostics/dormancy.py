"""The share of a network's ReLU units that lie dormant, after Sokar et al., 2023."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

_DORMANT_BELOW = 0.025  # Of the mean output of the unit's layer.
_RELUS = {functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_}


class ReluOutputs(TorchFunctionMode):
    """Within it, notes each unit's mean output, for every ReLU that follows a linear layer.

    It sees modules and plain calls alike. Convolutions are left out, since their fast kernels hide
    their ReLUs on some devices.
    """

    def __init__(self) -> None:
        super().__init__()
        self.layers: list[Tensor] = []

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        output = func(*args, **kwargs or {})
        if func in _RELUS and output.dim() in (2, 3):
            self.layers.append(output.flatten(0, -2).float().mean(0))
        return output


def describe_dormancy(passes: Sequence[Sequence[Tensor]]) -> dict[str, float]:
    """Returns metrics of the `layers` that several passes through one network gave."""
    layers = [torch.stack(means).mean(0) for means in zip(*passes, strict=True)]
    if not layers:
        return {}
    dormant = [(means <= _DORMANT_BELOW * means.mean()).float() for means in layers]
    return {
        "dormant_share": torch.cat(dormant).mean().item(),
        "worst_layer_dormant_share": max(layer.mean().item() for layer in dormant),
    }
