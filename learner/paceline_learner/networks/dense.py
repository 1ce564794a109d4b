"""Linear layers whose large products run on oneDNN when they are on a CPU.

torch gives products of floats to MKL, which does not use AVX-512 on AMD's processors. oneDNN does,
and is over twice as fast there. Without AVX-512 it is the slower one.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.hardware.tuning import can_use_cpu_kernels

_FEWEST_MULTIPLICATIONS = 2**22  # Below that, the call costs more than it saves.
_USES_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(rows, weight, bias, "none", [], "")


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(rows, weight)
        return _product(rows, weight, bias.contiguous())

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (rows, weight), gradient = ctx.saved_tensors, gradient.contiguous()
        for_rows, for_weight, for_bias = ctx.needs_input_grad
        return (
            _product(gradient, weight.T) if for_rows else None,
            _product(gradient.T, rows.T) if for_weight else None,
            gradient.sum(0) if for_bias else None,
        )


def dense(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Computes `torch.nn.functional.linear`, by the faster library."""
    if (
        can_use_cpu_kernels()
        and _USES_ONEDNN
        and inputs.is_cpu
        and inputs.dtype == torch.float32
        and inputs.numel() * len(weight) >= _FEWEST_MULTIPLICATIONS
    ):
        rows = inputs.flatten(0, -2).contiguous()
        output = _OneDnnLinear.apply(rows, weight.contiguous(), bias)
        return output if inputs.dim() == 2 else output.unflatten(0, inputs.shape[:-1])
    return functional.linear(inputs, weight, bias)


class Dense(nn.Linear):
    """A linear layer that computes its output by `dense`."""

    def forward(self, input: Tensor) -> Tensor:
        return dense(input, self.weight, self.bias)
