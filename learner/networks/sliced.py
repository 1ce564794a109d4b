"""Unpadded convolutions with ReLU on a CPU, a few images at a time, so that maps stay in cache."""

from collections.abc import Callable
from itertools import product
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_IMAGES_PER_THREAD = 4


def sliced_convolutions(
    images: Tensor, to_pixels: Callable[[Tensor], Tensor], layers: list[nn.Conv2d]
) -> Tensor:
    """The images get no gradient."""
    parameters = [parameter for layer in layers for parameter in (layer.weight, layer.bias)]
    learns = torch.is_grad_enabled() and any(p.requires_grad for p in parameters if p is not None)
    strides = [layer.stride[0] for layer in layers]
    return _Sliced.apply(images, to_pixels, strides, learns, *parameters)


class _Sliced(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        images: Tensor,
        to_pixels: Callable[[Tensor], Tensor],
        strides: list[int],
        learns: bool,
        *parameters: Tensor,
    ) -> Tensor:
        weights, biases = parameters[::2], parameters[1::2]
        size = _IMAGES_PER_THREAD * torch.get_num_threads()
        output, hidden = None, []
        for start in range(0, len(images), size):
            maps = to_pixels(images[start : start + size])
            for depth, layer in enumerate(zip(weights, biases, strides, strict=True)):
                if depth:
                    maps.relu_()
                    hidden += [maps] * learns
                maps = functional.conv2d(maps, *layer)
            if output is None:
                shape = (len(images), *maps.shape[1:])
                output = torch.empty(shape, memory_format=torch.channels_last)
            torch.clamp_min(maps, 0, out=output[start : start + size])
        assert output is not None
        ctx.save_for_backward(images, output, *weights, *hidden)
        ctx.settings = (to_pixels, strides, size)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        to_pixels, strides, size = ctx.settings
        images, output, *saved = ctx.saved_tensors
        weights, hidden = saved[: len(strides)], iter(saved[len(strides) :])
        first = _StridedBackward(weights[0], strides[0], passes_on=False)
        later = [
            _StrideOneBackward(weight, size) if stride == 1 else _StridedBackward(weight, stride)
            for weight, stride in zip(weights[1:], strides[1:], strict=True)
        ]
        for start in range(0, len(images), size):
            part = slice(start, start + size)
            inputs = [next(hidden) for _ in later]
            gradient = torch.ops.aten.threshold_backward(output_gradient[part], output[part], 0)
            for layer, maps in zip(later[::-1], inputs[::-1], strict=True):
                gradient = torch.ops.aten.threshold_backward(layer.add(gradient, maps), maps, 0)
            first.add(gradient, to_pixels(images[part]))
        return (None,) * 4 + tuple(g for layer in [first, *later] for g in layer.gradients())


class _StridedBackward:
    """One layer's gradients, summed over the slices."""

    def __init__(self, weight: Tensor, stride: int, passes_on: bool = True) -> None:
        self._weight = weight
        self._geometry = ((stride, stride), (0, 0), (1, 1), False, (0, 0), 1)
        self._wanted = (passes_on, True, True)
        self._sums = (torch.zeros_like(weight), weight.new_zeros(len(weight)))

    def add(self, gradient: Tensor, maps: Tensor) -> Tensor:
        """Take in a slice's gradient at the outputs, and return the gradient at its `maps`."""
        passed_on, *own = torch.ops.aten.convolution_backward(
            gradient, maps, self._weight, None, *self._geometry, self._wanted
        )
        torch._foreach_add_(self._sums, own)
        return passed_on

    def gradients(self) -> tuple[Tensor, Tensor]:
        return self._sums


class _StrideOneBackward:
    """The same, as a forward convolution and plain matrix products.

    On channels-last maps, oneDNN's own backward kernels reach half the speed of those.
    """

    def __init__(self, weight: Tensor, images: int) -> None:
        outputs, inputs, self._kernel, _ = weight.shape
        flipped = weight.flip(2, 3).transpose(0, 1)
        self._flipped = flipped.contiguous(memory_format=torch.channels_last)
        self._taps = weight.new_zeros(self._kernel, self._kernel, images, outputs, inputs)
        self._bias = weight.new_zeros(outputs)
        self._padded: Tensor | None = None

    def add(self, gradient: Tensor, maps: Tensor) -> Tensor:
        count, _, height, width = maps.shape
        reach = self._kernel - 1
        if self._padded is None:
            self._padded = gradient.new_zeros(count, height, width, gradient.shape[1])
        # With rows as long as the input's, each tap of the kernel is one offset into flat memory.
        padded = self._padded[:count]
        padded[:, : height - reach, : width - reach] = gradient.permute(0, 2, 3, 1)
        pixels = (height - reach) * width - reach
        left = padded.flatten(1, 2)[:, :pixels].transpose(1, 2)
        flat = maps.permute(0, 2, 3, 1).flatten(1, 2)
        for row, column in product(range(self._kernel), repeat=2):
            offset = row * width + column
            self._taps[row, column, :count].baddbmm_(left, flat[:, offset : offset + pixels])
        self._bias += padded.flatten(0, 2).sum(0)
        return functional.conv2d(gradient, self._flipped, padding=reach)

    def gradients(self) -> tuple[Tensor, Tensor]:
        return self._taps.sum(2).permute(2, 3, 0, 1), self._bias
