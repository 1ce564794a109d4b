"""Batch norm in training, for channels-last maps on a CPU.

Torch's own kernel for that layout keeps one float32 sum for a whole batch. Over the flat
backgrounds of real frames its rounding adds up, to several percent of the output. These sums are
float64.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline_base.compiled import jit
from paceline_learner.kernels.convolutions import in_parts

_PIXELS_IN_A_ROW = 16


def normalise(maps: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """Computes `norm(maps)` for float32 (N, C, H, W) maps, and moves the running statistics too."""
    normalised, mean, variance = _Normalise.apply(maps, norm.weight, norm.bias, norm.eps)
    running: Any = norm
    pixels = maps.numel() // len(mean)
    running.running_mean.lerp_(mean, norm.momentum)
    running.running_var.lerp_(variance * (pixels / (pixels - 1)), norm.momentum)
    running.num_batches_tracked += 1
    return normalised


def _rows(maps: Tensor) -> Tensor:
    """Several pixels to a row, since a loop over a few channels is too short to vectorise."""
    channels = maps.shape[1]
    pixels = math.gcd(maps.numel() // channels, _PIXELS_IN_A_ROW)
    return maps.detach().permute(0, 2, 3, 1).reshape(-1, pixels * channels).contiguous()


def _means(first: Tensor, second: Tensor) -> Tensor:
    """Returns each channel's mean of `first`, and of its product with `second`."""
    rows, channels = _rows(first), first.shape[1]
    a, b = rows.numpy(), _rows(second).numpy()
    sums = np.sum(in_parts(lambda part: _sums(a[part], b[part]), rows), axis=0)
    return torch.from_numpy(sums.reshape(2, -1, channels).mean(1) / len(rows))


def _weighted(first: Tensor, second: Tensor, factors: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """Returns a·first + b·second + c by channel. It is no view, or a ReLU in place would copy."""
    result = torch.empty_like(first, memory_format=torch.channels_last)
    a, b, out = (_rows(maps).numpy() for maps in (first, second, result))
    tiled = torch.stack(factors).float().repeat(1, a.shape[1] // first.shape[1]).numpy()
    in_parts(lambda part: _combine(a[part], b[part], tiled, out[part]), _rows(result))
    return result


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
        maps = maps.contiguous(memory_format=torch.channels_last)
        mean, mean_square = _means(maps, maps)
        variance = (mean_square - mean**2).clamp(min=0)
        inverse_std = (variance + eps).rsqrt()
        scale = weight * inverse_std
        shift = bias - mean * scale
        ctx.save_for_backward(maps, mean, inverse_std, scale)
        statistics = mean.float(), variance.float()
        ctx.mark_non_differentiable(*statistics)
        return _weighted(maps, maps, (scale, 0 * scale, shift)), *statistics

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        maps, mean, inverse_std, scale = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        of_bias, product = _means(gradient, maps)
        of_weight = (product - mean * of_bias) * inverse_std
        slope, pixels = -scale * of_weight * inverse_std, maps.numel() // len(mean)
        factors = scale, slope, -scale * of_bias - slope * mean
        of_maps = _weighted(gradient, maps, factors)
        return of_maps, (of_weight * pixels).float(), (of_bias * pixels).float(), None


@jit
def _sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    plain, products = np.zeros(first.shape[1]), np.zeros(first.shape[1])
    for row in range(len(first)):
        for at in range(first.shape[1]):
            value, other = np.float64(first[row, at]), second[row, at]
            plain[at] += value
            products[at] += value * other
    return np.stack((plain, products))


@jit
def _combine(first: np.ndarray, second: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    a, b, c = factors[0], factors[1], factors[2]
    for row in range(len(first)):
        for at in range(first.shape[1]):
            out[row, at] = a[at] * first[row, at] + b[at] * second[row, at] + c[at]
