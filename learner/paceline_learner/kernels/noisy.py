"""A noisy linear layer for a batch of 32, which never builds its whole noisy weight matrix.

For so few inputs, a product takes about as long as a few passes over the weights. So the noise is
added to a few rows at a time, and those are multiplied while they are in cache. Arrays of inputs
and outputs are transposed here, so that the batch lies along the vector registers.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline_base.compiled import jit
from paceline_learner.kernels.vectors import CHANNELS, multiply, multiply_add

_ROWS = 24  # Of the weights, at a time.
_MARGIN = 16  # Rows a power of two apart would compete for the same lines of the cache.
_compiled = partial(jit, error_model="numpy")


def noisy_linear(inputs: Tensor, noise: Tensor, *parameters: Tensor) -> Tensor:
    """Returns a layer's (32, outputs) outputs, which are laid out column by column.

    Args:
        inputs: A (32, features) batch, where `features` is a multiple of 32.
        noise: A factor for each of the features, and then one for each of the outputs.
        parameters: The weight, its σ, the bias and its σ.
    """
    outputs, features = parameters[0].shape
    if inputs.shape != (CHANNELS, features) or inputs.dtype != torch.float32:
        raise ValueError(
            f"a noisy layer of {features} features got {inputs.dtype} of {tuple(inputs.shape)}"
        )
    assert features % CHANNELS == 0 and noise.shape == (features + outputs,)
    if torch.is_grad_enabled():
        return _NoisyLinear.apply(noise.numpy().copy(), inputs, *parameters)
    return _outputs(noise.numpy(), inputs, *parameters)


def _outputs(noise: np.ndarray, inputs: Tensor, *parameters: Tensor) -> Tensor:
    arrays = [parameter.numpy() for parameter in parameters]
    return torch.from_numpy(_forward(_transposed(inputs), noise, *arrays).T)


def _transposed(batch: Tensor) -> np.ndarray:
    values = batch.numpy()
    return values.T if values.flags.f_contiguous else _transpose(np.ascontiguousarray(values))


class _NoisyLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, noise: np.ndarray, inputs: Tensor, *parameters: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, *parameters[:2])
        ctx.noise = noise
        return _outputs(noise, inputs, *parameters)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, std = (tensor.numpy() for tensor in ctx.saved_tensors)
        blocks = inputs.reshape(CHANNELS, -1, CHANNELS).transpose(1, 0, 2).copy()
        of_inputs, *others = _backward(_transposed(gradient), blocks, ctx.noise, weight, std)
        return None, *map(torch.from_numpy, (of_inputs.T, *others))


@_compiled
def _transpose(batch: np.ndarray) -> np.ndarray:
    """NumPy's own copy reads all 32 rows at once, which is more than a set of the cache holds."""
    result = np.empty((batch.shape[1], CHANNELS), np.float32)
    for first in range(0, CHANNELS, 4):
        for column in range(len(result)):
            for row in range(4):
                result[column, first + row] = batch[first + row, column]
    return result


@_compiled
def _add_noise(
    rows: np.ndarray, first: int, noise: np.ndarray, weight: np.ndarray, std: np.ndarray
) -> np.ndarray:
    """Writes the noisy weights from row `first` on into `rows`, and returns the part it filled."""
    count, features = min(len(rows), len(weight) - first), weight.shape[1]
    for row in range(count):
        target, mean, spread = rows[row], weight[first + row], std[first + row]
        factor = noise[features + first + row]
        for at in range(features):
            target[at] = mean[at] + spread[at] * (factor * noise[at])
    return rows[:count, :features]


@_compiled
def _forward(
    inputs: np.ndarray,  # (features, 32)
    noise: np.ndarray,
    weight: np.ndarray,
    std: np.ndarray,
    bias: np.ndarray,
    bias_std: np.ndarray,
) -> np.ndarray:
    outputs, features = weight.shape
    result = np.empty((outputs, CHANNELS), np.float32)
    rows = np.empty((_ROWS, features + _MARGIN), np.float32)
    for row in range(outputs):
        result[row] = bias[row] + bias_std[row] * noise[features + row]
    for first in range(0, outputs, _ROWS):
        noisy = _add_noise(rows, first, noise, weight, std)
        multiply_add(result[first : first + _ROWS], noisy, inputs)
    return result


@_compiled
def _backward(
    gradient: np.ndarray,  # (outputs, 32)
    inputs: np.ndarray,  # (features / 32, batch, 32 features)
    noise: np.ndarray,
    weight: np.ndarray,
    std: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Returns the gradients of the inputs, the weight, its σ, the bias and its σ."""
    outputs, features = weight.shape
    of_inputs = np.zeros((features, CHANNELS), np.float32)
    of_weight, of_std = np.empty(weight.shape, np.float32), np.empty(weight.shape, np.float32)
    of_bias, of_bias_std = np.empty(outputs, np.float32), np.empty(outputs, np.float32)
    rows = np.empty((_ROWS, features + _MARGIN), np.float32)
    for first in range(0, outputs, _ROWS):
        blame = gradient[first : first + _ROWS]
        multiply_add(of_inputs, _add_noise(rows, first, noise, weight, std).T, blame)
        for block in range(len(inputs)):
            multiply(rows[: len(blame), block * CHANNELS :], blame, inputs[block])
        for row in range(first, first + len(blame)):
            source, plain, scaled = rows[row - first], of_weight[row], of_std[row]
            factor = noise[features + row]
            for at in range(features):
                plain[at] = source[at]
                scaled[at] = source[at] * (factor * noise[at])
            of_bias[row] = gradient[row].sum()
            of_bias_std[row] = of_bias[row] * factor
    return of_inputs, of_weight, of_std, of_bias, of_bias_std
