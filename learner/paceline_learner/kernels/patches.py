"""Data-efficient Rainbow's encoder: two layers whose kernels never overlap, each with a ReLU.

A few images at a time go through both layers, while their maps are in cache. The black that pads an
image is never multiplied. There the first layer's output is the same for every image, so what it
gives the second layer is computed once, as a part of that layer's bias.
"""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline_base.compiled import jit
from paceline_learner.kernels.convolutions import arrays_of, in_parts
from paceline_learner.kernels.vectors import BLOCK_ROWS, CHANNELS, multiply, multiply_add

_compiled = functools.partial(jit, error_model="numpy")


def convolve_patches(
    images: Tensor, first: nn.Conv2d, second: nn.Conv2d, grid: tuple[int, int]
) -> Tensor:
    """Returns the (N, *grid, outputs) maps of (N, C, H, W) images / 255, which get no gradient.

    Args:
        images: Values from 0 to 255. They are cut, or padded with black, to what the grid covers.
        first: A square convolution whose stride is its kernel, with 32 outputs.
        second: Another such convolution, whose outputs are a multiple of 32.
        grid: The height and the width of the second layer's maps.
    """
    kernel, side = first.stride[0], second.stride[0]
    assert first.weight.shape == (CHANNELS, images.shape[1], kernel, kernel)
    assert second.weight.shape[1:] == (CHANNELS, side, side)
    reached = [
        min(-(-pixels // kernel), patches * side)
        for pixels, patches in zip(images.shape[2:], grid, strict=True)
    ]
    # Stacking the planes of an actor's frames takes under half of the time of a transposed copy.
    is_planar = images.is_contiguous()
    pixels = torch.stack(images.unbind(1), 3) if is_planar else images.permute(0, 2, 3, 1)
    parameters = first.weight, first.bias, second.weight, second.bias
    pixel_rows = pixels.contiguous().flatten(2).numpy()
    return _Patches.apply(pixel_rows, grid, reached, torch.is_grad_enabled(), *parameters)


class _Patches(torch.autograd.Function):
    """Works on NumPy's views throughout, which cost a small part of what torch's do."""

    @staticmethod
    def forward(
        ctx: Any,
        images: np.ndarray,
        grid: tuple[int, int],
        reached: list[int],
        learns: bool,
        *parameters: Tensor,
    ) -> Tensor:
        first, first_bias, second, second_bias = (each.numpy() for each in parameters)
        taps = first.transpose(2, 3, 1, 0).reshape(first.shape[2], -1, CHANNELS).copy()
        blocks = second.reshape(-1, CHANNELS, *second.shape[1:]).transpose(0, 3, 4, 2, 1).copy()
        hidden = np.empty((len(images) * learns, *reached, CHANNELS), np.float32)
        output = torch.empty(len(images), *grid, len(second))

        def work(part: slice) -> None:
            kept = hidden[part] if learns else np.empty((BLOCK_ROWS, *hidden.shape[1:]), np.float32)
            _forward(
                images[part], taps, first_bias, blocks, second_bias, kept, output.numpy()[part]
            )

        in_parts(work, output, floats=len(images) * math.prod(hidden.shape[1:]))
        ctx.save_for_backward(*parameters, output.relu_())
        ctx.maps = images, hidden
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        first, first_bias, second, _, output = ctx.saved_tensors
        gradient = torch.ops.aten.threshold_backward(gradient, output, 0).contiguous()
        bias, by_taps = arrays_of(first_bias, second.permute(2, 3, 0, 1))
        (images, hidden), (_, channels, kernel, _) = ctx.maps, first.shape
        blame = gradient.numpy()

        def work(part: slice) -> tuple[np.ndarray, ...]:
            return _backward(
                images[part], hidden[part], blame[part], channels, kernel, bias, by_taps
            )

        parts = zip(*in_parts(work, output, floats=hidden.size), strict=True)
        of_first, of_bias, of_second, of_biases = (functools.reduce(np.add, p) for p in parts)
        gradients = (
            of_first.reshape(kernel, kernel, channels, CHANNELS).transpose(3, 2, 0, 1),
            of_bias.sum(0),
            of_second.transpose(2, 3, 0, 1),
            of_biases.sum((0, 1)),
        )
        return *[None] * 4, *map(torch.from_numpy, gradients)


@_compiled
def _scale_strip(strip: np.ndarray, image: np.ndarray, top: int) -> None:
    """Fills a strip with the image's rows from `top` on, over 255, and with black below them."""
    for y in range(len(strip)):
        if top + y < len(image):
            for at in range(min(image.shape[1], strip.shape[1])):
                strip[y, at] = np.float32(image[top + y, at]) * np.float32(1 / 255)
        else:
            strip[y] = 0


@_compiled
def _forward(
    images: np.ndarray,  # (N, H, W·C)
    first: np.ndarray,  # (kernel, kernel·C, 32)
    first_bias: np.ndarray,
    second: np.ndarray,  # (outputs / 32, side, side, 32 inputs, 32 outputs)
    second_bias: np.ndarray,
    hidden: np.ndarray,  # (N or BLOCK_ROWS, rows, columns, 32): the first layer's maps.
    output: np.ndarray,  # (N, down, across, outputs), before the last ReLU.
) -> None:
    (kernel, run, _), (blocks, side, _, _, _) = first.shape, second.shape
    (kept, rows, columns, _), (_, down, across, outputs) = hidden.shape, output.shape
    black = np.maximum(first_bias, np.float32(0)).reshape(1, CHANNELS)
    biases = np.zeros((1, down, across, outputs), np.float32)
    for block, y, x in np.ndindex(blocks, down * side, across * side):
        if y >= rows or x >= columns:
            sums = biases[:, y // side, x // side, block * CHANNELS :]
            multiply_add(sums, black, second[block, y % side, x % side])
    for image, y, x in np.ndindex(len(images), down, across):
        for at in range(outputs):
            output[image, y, x, at] = biases[0, y, x, at] + second_bias[at]
    strip = np.zeros((kernel, columns * run), np.float32)
    seen = strip.reshape(kernel, columns, run).transpose(1, 0, 2)
    flat, length = hidden.reshape(kept, rows, columns * CHANNELS), side * CHANNELS
    by_rows = second.reshape(blocks, side, length, CHANNELS)
    for start in range(0, len(images), BLOCK_ROWS):
        count, slot = min(BLOCK_ROWS, len(images) - start), start % kept
        for image, y in np.ndindex(count, rows):
            _scale_strip(strip, images[start + image], y * kernel)
            row = hidden[slot + image, y]
            multiply(row, seen, first)
            for x in range(columns):
                for at in range(len(first_bias)):
                    value = row[x, at] + first_bias[at]
                    row[x, at] = np.float32(0) if value < 0 else value
        for block, y, x in np.ndindex(blocks, down, across):
            maps = flat[slot : slot + count, y * side : (y + 1) * side]
            sums = output[start : start + count, y, x, block * CHANNELS :]
            multiply_add(sums, maps[:, :, x * length : (x + 1) * length], by_rows[block])


@_compiled
def _backward(
    images: np.ndarray,
    hidden: np.ndarray,
    gradient: np.ndarray,  # (N, down, across, outputs), from before the last ReLU.
    channels: int,
    kernel: int,
    first_bias: np.ndarray,
    second: np.ndarray,  # (side, side, outputs, 32)
) -> tuple[np.ndarray, ...]:
    """Returns the gradients of both layers' weights and biases. The biases' are still by place."""
    side, (_, rows, columns, _), run = len(second), hidden.shape, kernel * channels
    of_first, of_second = np.zeros((kernel, run, CHANNELS), np.float32), np.zeros_like(second)
    strip = np.zeros((kernel, columns * run), np.float32)
    seen = strip.reshape(kernel, columns, run).transpose(0, 2, 1)
    passed = np.empty((BLOCK_ROWS, columns, CHANNELS), np.float32)
    bias_row = np.zeros(columns * CHANNELS, np.float32)
    for start in range(0, len(images), BLOCK_ROWS):
        maps, blame = hidden[start : start + BLOCK_ROWS], gradient[start : start + BLOCK_ROWS]
        for y in range(rows):
            for x in range(columns):
                weight = second[y % side, x % side]
                multiply(passed[: len(maps), x], blame[:, y // side, x // side], weight)
            for image in range(len(maps)):
                row, outputs = passed[image].reshape(-1), maps[image, y].reshape(-1)
                for at in range(len(row)):
                    value = row[at]
                    row[at] = value = value if outputs[at] > 0 else np.float32(0)
                    bias_row[at] += value
                _scale_strip(strip, images[start + image], y * kernel)
                for tap in range(kernel):
                    multiply_add(of_first[tap], seen[tap], passed[image])
        for y, x in np.ndindex(side, side):
            inputs = maps[:, y::side, x::side].transpose(1, 2, 0, 3)
            blamed = blame[:, : inputs.shape[0], : inputs.shape[1]].transpose(3, 1, 2, 0)
            multiply_add(of_second[y, x], blamed, inputs)
    of_bias, of_biases = bias_row.reshape(columns, CHANNELS), np.zeros_like(gradient[0])
    for image, y, x in np.ndindex(gradient.shape[:3]):
        for at in range(gradient.shape[3]):
            of_biases[y, x, at] += gradient[image, y, x, at]
    black = np.maximum(first_bias, np.float32(0)).reshape(1, CHANNELS)
    of_black = np.zeros_like(black)
    for y, x in np.ndindex(of_biases.shape[0] * side, of_biases.shape[1] * side):
        if y >= rows or x >= columns:
            total = of_biases[y // side, x // side].reshape(1, -1)
            multiply_add(of_black, total, second[y % side, x % side])
            multiply_add(of_second[y % side, x % side], total.T, black)
    for at in range(CHANNELS):
        of_bias[0, at] += of_black[0, at] if first_bias[at] > 0 else 0
    return of_first, of_bias, of_second, of_biases
