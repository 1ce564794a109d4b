"""What the optimisers' last steps say of training. Nothing here adds any work to an update."""

import math
from collections.abc import Collection, Iterable, Mapping

import torch
from torch import Tensor, nn

from paceline_learner.optimize import LAST_GRADIENT_NORM


def take_gradient_norms(optimizers: Mapping[str, torch.optim.Optimizer]) -> dict[str, Tensor]:
    """Returns the norm in each optimiser's last `minimise`, or NaN if none since the last call."""
    norms = {}
    for name, optimizer in optimizers.items():
        if (norm := vars(optimizer).get(LAST_GRADIENT_NORM)) is not None:
            norms[f"gradient_norm/{name}"] = norm.clone()
            norm.fill_(math.nan)  # In place, since a captured update writes the next one there.
    return norms


def _step_size(optimizers: Iterable[torch.optim.Optimizer], encoder: nn.Module) -> Tensor:
    """Returns the length of Adam's last step on the encoder. It is NaN without any Adam."""
    wanted, lengths = set(encoder.parameters()), []
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            for state in (optimizer.state.get(p, {}) for p in group["params"] if p in wanted):
                if {"exp_avg", "exp_avg_sq", "step"} <= state.keys() and "betas" in group:
                    first, second = (1 - beta ** state["step"] for beta in group["betas"])
                    spread = (state["exp_avg_sq"] / second).sqrt() + group["eps"]
                    lengths.append((state["exp_avg"] / spread).norm() * group["lr"] / first)
    return torch.stack(lengths).norm() if lengths else torch.tensor(math.nan)


def objective_step_ratios(
    optimizers: Mapping[str, torch.optim.Optimizer], objectives: Collection[str], encoder: nn.Module
) -> dict[str, Tensor]:
    """Returns how many times as far as the agent each objective's optimiser moves the encoder.

    Adam's step does not depend on the scale of its loss, so the losses' sizes cannot tell that.
    """
    if not (separate := [name for name in objectives if name in optimizers]):
        return {}
    agents = _step_size((optimizers[name] for name in optimizers if name not in separate), encoder)
    return {
        f"encoder_step_ratio/{name}": _step_size([optimizers[name]], encoder) / agents
        for name in separate
    }
