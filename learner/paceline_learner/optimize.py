"""Optimiser steps that never synchronise with the host."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from paceline_base.errors import InputError

LAST_GRADIENT_NORM = "last_gradient_norm"  # The attribute that `minimise` gives an optimiser.
_JOINT_LOSSES = "joint_losses"  # The attribute that `joined` gives one.


def adam(
    parameters: Iterable[nn.Parameter], learning_rate: float, **options: Any
) -> torch.optim.Optimizer:
    """Fused Adam; any `weight_decay` is decoupled."""
    options.setdefault("weight_decay", 0.0)
    owned = [parameter for parameter in parameters if parameter.requires_grad]
    return torch.optim.AdamW(
        owned, learning_rate, fused=True, capturable=owned[0].is_cuda, **options
    )


def parameters_of(optimizer: torch.optim.Optimizer) -> list[nn.Parameter]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def scale_learning_rates(optimizers: Iterable[torch.optim.Optimizer], share: float) -> None:
    """Sets each optimiser's learning rate to `share` times its initial value."""
    for group in (group for optimizer in optimizers for group in optimizer.param_groups):
        if "initial_lr" not in group:
            group["initial_lr"] = float(group["lr"])
            if torch.is_tensor(group["lr"]):  # Several groups may have been given one tensor.
                group["lr"] = group["lr"].clone()
        rate = share * group["initial_lr"]
        if not torch.is_tensor(group["lr"]):  # A captured graph would fix a plain number.
            is_fused = group.get("fused") or group.get("capturable")
            group["lr"] = torch.zeros((), device=group["params"][0].device) if is_fused else rate
        if torch.is_tensor(group["lr"]):
            group["lr"].fill_(rate)


def moments(optimizers: Iterable[torch.optim.Optimizer]) -> list[Tensor]:
    states = (state for optimizer in optimizers for state in optimizer.state.values())
    return [moment for state in states for moment in state.values() if torch.is_tensor(moment)]


def clear_moments(optimizers: Iterable[torch.optim.Optimizer]) -> None:
    """Zeroes the optimisers' moments in place, where a captured graph expects them."""
    for moment in moments(optimizers):
        moment.zero_()


def minimise(
    loss: Tensor,
    optimizer: torch.optim.Optimizer,
    max_gradient_norm: float | None = None,
    clipped_apart: Sequence[Sequence[nn.Parameter]] = (),
    only_if: Tensor | None = None,
) -> Tensor:
    """Takes one gradient step on an optimiser's own parameters, and on no others.

    Args:
        loss: The scalar to minimise. Under `aux.joint` the objective's losses are added to it, if
            this optimiser trains the encoder.
        optimizer: The optimiser to step.
        max_gradient_norm: The norm to which gradients are clipped. With `None` they are not.
        clipped_apart: Sets of parameters that are each clipped alone, in place of all together.
        only_if: A boolean on the device. If it is false, a fused optimiser changes nothing.

    Returns:
        The gradients' norm before clipping. With `clipped_apart`, it is the first set's.
    """
    if joint_losses := vars(optimizer).pop(_JOINT_LOSSES, None):
        loss = sum(joint_losses, loss)
    parameters = parameters_of(optimizer)
    optimizer.zero_grad()  # A user's own step may have left some on the encoder.
    loss.backward(inputs=parameters)
    norms = [_clip(together, max_gradient_norm) for together in clipped_apart or [parameters]]
    vars(optimizer)[LAST_GRADIENT_NORM] = norms[0]
    if only_if is not None:  # This is how torch's own gradient scaler leaves a step out.
        vars(optimizer)["found_inf"] = (~only_if).float()
    optimizer.step()
    for parameter in parameters:
        parameter.grad = None
    return norms[0]


@contextmanager
def joined(optimizer: torch.optim.Optimizer, losses: Iterator[Tensor]) -> Iterator[None]:
    """Makes the block's first `minimise` on an optimiser add these losses to its own.

    A generator computes them only then, after the agent's forward pass.
    """
    vars(optimizer)[_JOINT_LOSSES] = losses
    yield
    if vars(optimizer).pop(_JOINT_LOSSES, None):
        raise InputError(
            "aux.joint adds the objective's loss where the agent calls `paceline.minimise` on the "
            "optimiser of its encoder, and this agent's update did not call it. Step that "
            "optimiser with `paceline.minimise`, or drop aux.joint."
        )


def _clip(parameters: Sequence[nn.Parameter], max_norm: float | None) -> Tensor:
    norm = nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
    # A CPU can look at the norm for nothing, and so skip multiplying by one.
    if max_norm is not None and not (norm.is_cpu and norm < max_norm):
        nn.utils.clip_grads_with_norm_(parameters, max_norm, norm)
    return norm


@torch.no_grad()
def follow(target: nn.Module, source: nn.Module, rate: float) -> None:
    """Moves a target network's parameters this share of the way to its source's. It takes over the
    source's input statistics whole, without which those parameters would mean something else."""
    if targets := list[Tensor](target.parameters()):
        torch._foreach_lerp_(targets, [*source.parameters()], rate)
    for own, followed in zip(target.modules(), source.modules(), strict=True):
        if hasattr(type(own), "holds_input_statistics"):
            copy_state(own, followed)


@contextmanager
def held_fixed(module: nn.Module) -> Iterator[None]:
    """Within it, a loss passes through the module without computing its parameters' gradients."""
    module.requires_grad_(False)
    try:
        yield
    finally:
        module.requires_grad_(True)


@torch.no_grad()
def copy_state(target: nn.Module, source: nn.Module) -> None:
    """Gives a target network its source's parameters and saved buffers, in one call to torch."""
    targets, sources = ([*m.state_dict(keep_vars=True).values()] for m in (target, source))
    torch._foreach_copy_(targets, sources)
