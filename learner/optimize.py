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
    owned = [parameter for parameter in parameters if parameter.requires_grad]
    return torch.optim.AdamW(
        owned, learning_rate, fused=True, capturable=owned[0].is_cuda, **options
    )


def scale_learning_rates(optimizers: Iterable[torch.optim.Optimizer], share: float) -> None:
    """To this share of what each began with."""
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        rate = share * group.setdefault("initial_lr", group["lr"])
        if not torch.is_tensor(group["lr"]):  # A captured graph would fix a plain number.
            is_fused = group.get("fused") or group.get("capturable")
            group["lr"] = torch.zeros((), device=group["params"][0].device) if is_fused else rate
        if torch.is_tensor(group["lr"]):
            group["lr"].fill_(rate)


def minimise(
    loss: Tensor, optimizer: torch.optim.Optimizer, max_gradient_norm: float | None = None
) -> Tensor:
    """Step the optimiser's own parameters, and no others. Returns the norm before clipping."""
    parameters = [p for group in optimizer.param_groups for p in group["params"]]
    optimizer.zero_grad()  # A user's own step may have left some on the encoder.
    loss.backward(inputs=parameters)
    gradients = [p.grad for p in parameters if p.grad is not None]
    norm = nn.utils.get_total_norm(gradients)
    # A CPU can look at the norm for nothing, and so skip multiplying by one.
    if max_gradient_norm is not None and not (norm.is_cpu and norm < max_gradient_norm):
        nn.utils.clip_grads_with_norm_(parameters, max_gradient_norm, norm)
    optimizer.step()
    for parameter in parameters:
        parameter.grad = None
    return norm
