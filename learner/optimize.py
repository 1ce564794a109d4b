"""Optimiser steps that never synchronise with the host."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn


def adam(
    parameters: Iterable[nn.Parameter], learning_rate: float, **options: Any
) -> torch.optim.Optimizer:
    """Fused Adam; any `weight_decay` is decoupled."""
    options.setdefault("weight_decay", 0.0)
    return torch.optim.AdamW(parameters, learning_rate, fused=True, **options)


def minimise(
    loss: Tensor, optimizer: torch.optim.Optimizer, max_gradient_norm: float | None = None
) -> Tensor:
    """Step the optimiser's own parameters, and no others. Returns the norm before clipping."""
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    loss.backward(inputs=parameters)
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = nn.utils.get_total_norm(gradients, foreach=True)
    if max_gradient_norm is not None:
        nn.utils.clip_grads_with_norm_(parameters, max_gradient_norm, norm, foreach=True)
    optimizer.step()
    for parameter in parameters:
        parameter.grad = None
    return norm
