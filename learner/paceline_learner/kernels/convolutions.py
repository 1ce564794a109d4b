"""The loops of `loops.py` as a differentiable torch function, over torch's number of threads."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, starmap
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from paceline_learner.kernels import loops
from paceline_learner.kernels.vectors import CHANNELS

_FILTER = torch.tensor(np.kron(loops.FILTER, loops.FILTER), dtype=torch.float32)  # (36, 9)
# Less work would be over before torch's own threads stop spinning and free their cores.
_FLOATS_PER_THREAD = 2**19


def convolve(images: Tensor, centre: float, layers: Sequence[nn.Conv2d], side: int) -> Tensor:
    """(N, C, H, H) images, as images / 255 - centre, through unpadded layers and their ReLUs.

    Every layer has 32 outputs, and all but the first are 3×3 with stride 1. The result is the
    top left (N, side, side, 32) of the last maps. The images get no gradient.
    """
    first, *later = layers
    assert images.shape[1] == first.in_channels and images.shape[2] == images.shape[3]
    reach = (side + 2 * len(later) - 1) * first.stride[0] + first.kernel_size[0]
    assert 0 < side < reach <= images.shape[2]
    assert all(layer.out_channels == CHANNELS for layer in layers)
    assert later and all((*layer.kernel_size, *layer.stride) == (3, 3, 1, 1) for layer in later)
    taps = [layer.weight.permute(2, 3, 1, 0) for layer in layers]
    filters = _FILTER @ torch.stack(taps[1:]).view(len(later), 9, -1)
    return _Convolutions.apply(
        images.permute(0, 2, 3, 1).contiguous().numpy(),
        centre,
        first.stride[0],
        side,
        taps[0].flatten(1, 2).contiguous(),
        filters.view(len(later), loops.SPAN, loops.SPAN, CHANNELS, CHANNELS),
        torch.stack([layer.bias for layer in layers if layer.bias is not None]),
        torch.is_grad_enabled() and first.weight.requires_grad,
    )


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "convolve")


def in_parts(work: Callable[[slice], Any], output: Tensor, floats: int = 0) -> list[Any]:
    """Gives each thread a fixed part of the output's rows, so that sums over them are repeatable.

    `floats` is how many numbers the work computes, if that is more than the output holds.
    """
    count, floats = len(output), max(floats, output.numel())
    threads = min(torch.get_num_threads(), count, 1 + floats // _FLOATS_PER_THREAD)
    first, *others = starmap(slice, pairwise(count * n // threads for n in range(threads + 1)))
    pending = [_pool(threads).submit(work, part) for part in others]
    return [work(first), *(future.result() for future in pending)]


def arrays_of(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class _Convolutions(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        images: np.ndarray,
        centre: float,
        stride: int,
        side: int,
        first: Tensor,
        filters: Tensor,
        biases: Tensor,
        learns: bool,
    ) -> Tensor:
        first_side = side + 2 * len(filters)
        pitch = first_side + (2 - first_side) % loops.TILE
        maps = (len(filters), pitch, pitch, CHANNELS)
        hidden = torch.empty(len(images) * learns, *maps)
        output = torch.empty(len(images), side, side, CHANNELS)
        weights = arrays_of(first, filters, biases)

        def work(part: slice) -> None:
            kept = hidden[part] if learns else torch.empty(1, *maps)
            loops.forward(images[part], centre, stride, *weights, *arrays_of(kept, output[part]))

        in_parts(work, output)
        ctx.save_for_backward(first, filters, biases, hidden, output)
        ctx.inputs = (images, centre, stride)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        images, centre, stride = ctx.inputs
        *weights, hidden, output = ctx.saved_tensors
        transposed, *maps = arrays_of(weights[1].mT, hidden, output, output_gradient)

        def work(part: slice) -> list[Tensor]:
            sums = [torch.zeros_like(weight) for weight in weights]
            sliced = (array[part] for array in maps)
            loops.backward(images[part], centre, stride, transposed, *sliced, *arrays_of(*sums))
            return sums

        parts = zip(*in_parts(work, output), strict=True)
        return *[None] * 4, *(functools.reduce(torch.add, sums) for sums in parts), None
