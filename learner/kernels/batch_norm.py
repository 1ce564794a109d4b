"""Batch norm in training, for channels-last maps on a CPU.

Torch's own kernel for that layout keeps one float32 sum for a whole batch. Over the flat
backgrounds of real frames its rounding adds up, to several percent of the output. These sums are
float64.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from learner.kernels.convolutions import in_parts
from paceline_base.compiled import jit


def normalise(maps: Tensor, norm: nn.BatchNorm2d) -> Tensor:
    """As `norm(maps)`, for float32 (N, C, H, W) maps. It moves the running statistics too."""
    pixels = maps.permute(0, 2, 3, 1)
    rows, mean, variance = _Normalise.apply(
        pixels.reshape(-1, maps.shape[1]), norm.weight, norm.bias, norm.eps
    )
    running: Any = norm
    running.running_mean.lerp_(mean, norm.momentum)
    running.running_var.lerp_(variance * (len(rows) / (len(rows) - 1)), norm.momentum)
    running.num_batches_tracked += 1
    return rows.view(pixels.shape).permute(0, 3, 1, 2)


def _means(first: Tensor, second: Tensor) -> np.ndarray:
    """For each channel, of `first` and of its product with `second`."""
    a, b = first.detach().numpy(), second.detach().numpy()
    return np.sum(in_parts(lambda part: _sums(a[part], b[part]), first), axis=0) / len(a)


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Any:
        rows = rows.contiguous()
        mean, mean_square = torch.from_numpy(_means(rows, rows))
        variance = (mean_square - mean**2).clamp(min=0)
        inverse_std = (variance + eps).rsqrt()
        scale = weight * inverse_std
        ctx.save_for_backward(rows, mean, inverse_std, scale)
        statistics = mean.float(), variance.float()
        ctx.mark_non_differentiable(*statistics)
        return (bias - mean * scale).float().addcmul(rows, scale.float()), *statistics

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        rows, mean, inverse_std, scale = ctx.saved_tensors
        gradient = gradient.contiguous()
        of_bias, product = torch.from_numpy(_means(gradient, rows))
        of_weight = (product - mean * of_bias) * inverse_std
        slope = -scale * of_weight * inverse_std
        factors = torch.stack([scale, slope, -scale * of_bias - slope * mean]).float().numpy()
        of_rows = torch.empty_like(rows)
        a, b, out = gradient.numpy(), rows.detach().numpy(), of_rows.numpy()
        in_parts(lambda part: _combine(a[part], b[part], factors, out[part]), rows)
        return of_rows, (of_weight * len(rows)).float(), (of_bias * len(rows)).float(), None


@jit
def _sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    plain, products = np.zeros(first.shape[1]), np.zeros(first.shape[1])
    for row in range(len(first)):
        for channel in range(first.shape[1]):
            value = np.float64(first[row, channel])
            plain[channel] += value
            products[channel] += value * second[row, channel]
    return np.stack((plain, products))


@jit
def _combine(first: np.ndarray, second: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    a, b, c = factors[0], factors[1], factors[2]
    for row in range(len(first)):
        for at in range(first.shape[1]):
            out[row, at] = a[at] * first[row, at] + b[at] * second[row, at] + c[at]
