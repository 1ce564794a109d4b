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


def normalise(maps: Tensor, norm: nn.BatchNorm2d, relu: bool = False) -> Tensor:
    """Computes `norm(maps)` for float32 (N, C, H, W) maps, and moves the running statistics too.

    With `relu`, the same passes over the maps also compute a ReLU of the result, and its gradient.
    """
    normalised, mean, variance = _Normalise.apply(maps, norm.weight, norm.bias, norm.eps, relu)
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


def _tiled(row_length: int, *factors: Tensor) -> np.ndarray:
    return torch.stack(factors).float().repeat(1, row_length // len(factors[0])).numpy()


def _means(first: Tensor, second: Tensor, gate: np.ndarray | None = None) -> Tensor:
    """Returns each channel's mean of `first`, and of its product with `second`.

    A `gate` is a scale and a shift. Where they take `second` to 0 or less, `first` counts as 0.
    """
    rows, channels = _rows(first), first.shape[1]
    a, b = rows.numpy(), _rows(second).numpy()
    sums = np.sum(in_parts(lambda part: _sums(a[part], b[part], gate), rows), axis=0)
    return torch.from_numpy(sums.reshape(2, -1, channels).mean(1) / len(rows))


def _weighted(
    first: Tensor,
    second: Tensor,
    factors: tuple[Tensor, Tensor, Tensor],
    gate: np.ndarray | None = None,
    floor: float = -math.inf,
) -> Tensor:
    """Returns a·first + b·second + c by channel, or `floor` if that is more. `gate` is as in
    `_means`. The result is no view, or a ReLU in place would cost copies."""
    result = torch.empty_like(first, memory_format=torch.channels_last)
    a, b, out = (_rows(maps).numpy() for maps in (first, second, result))
    constants = _tiled(a.shape[1], *factors), gate, np.float32(floor)
    in_parts(lambda part: _combine(a[part], b[part], *constants, out[part]), _rows(result))
    return result


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, maps: Tensor, weight: Tensor, bias: Tensor, eps: float, relu: bool
    ) -> Any:
        maps = maps.contiguous(memory_format=torch.channels_last)
        mean, mean_square = _means(maps, maps)
        variance = (mean_square - mean**2).clamp(min=0)
        inverse_std = (variance + eps).rsqrt()
        scale = weight * inverse_std
        shift = bias - mean * scale
        ctx.save_for_backward(maps, mean, inverse_std, scale)
        ctx.gate = _tiled(_rows(maps).shape[1], scale, shift) if relu else None
        statistics = mean.float(), variance.float()
        ctx.mark_non_differentiable(*statistics)
        floor = 0.0 if relu else -math.inf
        return _weighted(maps, maps, (scale, 0 * scale, shift), floor=floor), *statistics

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        maps, mean, inverse_std, scale = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        of_bias, product = _means(gradient, maps, ctx.gate)
        of_weight = (product - mean * of_bias) * inverse_std
        slope, pixels = -scale * of_weight * inverse_std, maps.numel() // len(mean)
        factors = scale, slope, -scale * of_bias - slope * mean
        of_maps = _weighted(gradient, maps, factors, ctx.gate)
        return of_maps, (of_weight * pixels).float(), (of_bias * pixels).float(), None, None


@jit
def _sums(first: np.ndarray, second: np.ndarray, gate: np.ndarray | None) -> np.ndarray:
    plain, products = np.zeros(first.shape[1]), np.zeros(first.shape[1])
    for row in range(len(first)):
        for at in range(first.shape[1]):
            value, other = first[row, at], second[row, at]
            if gate is not None:
                value = np.float32(0) if gate[0, at] * other + gate[1, at] <= 0 else value
            plain[at] += np.float64(value)
            products[at] += np.float64(value) * other
    return np.stack((plain, products))


@jit
def _combine(
    first: np.ndarray,
    second: np.ndarray,
    factors: np.ndarray,
    gate: np.ndarray | None,
    floor: np.float32,
    out: np.ndarray,
) -> None:
    a, b, c = factors[0], factors[1], factors[2]
    for row in range(len(first)):
        for at in range(first.shape[1]):
            value, other = first[row, at], second[row, at]
            if gate is not None:
                value = np.float32(0) if gate[0, at] * other + gate[1, at] <= 0 else value
            value = a[at] * value + b[at] * other + c[at]
            out[row, at] = floor if value < floor else value  # A NaN stays one.
