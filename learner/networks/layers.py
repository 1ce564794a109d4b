"""Small shared layers."""

from itertools import pairwise
from typing import TypeVar

from torch import Tensor, nn

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def orthogonal(module: ModuleT) -> ModuleT:
    """DrQ-v2's initialisation."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, 2**0.5 if isinstance(layer, nn.Conv2d) else 1.0)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return module


def mlp(*sizes: int, layer_norm: bool = False) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers.append(nn.Linear(inputs, outputs))
        layers += [nn.LayerNorm(outputs)] if layer_norm else []
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers, nn.Linear(sizes[-2], sizes[-1]))


def trunk(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.Tanh())


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """The mean of (N, ...) values over the rows that the (N,) mask keeps; zero if it keeps none."""
    assert mask.shape == values.shape[:1], (mask.shape, values.shape)
    kept = values.where(mask.view(-1, *[1] * (values.dim() - 1)), 0)
    return kept.sum(0) / mask.sum().clamp(min=1)
