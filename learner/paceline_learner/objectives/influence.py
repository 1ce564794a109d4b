"""How an objective moves the parameters that it shares with the agent."""

import logging
from collections.abc import Mapping, Set
from typing import Any

import torch
from torch import Tensor, nn

from paceline_base.errors import InputError

log = logging.getLogger(__name__)


def weigh_steps(optimizer: torch.optim.Optimizer, shared: Set[nn.Parameter], weight: float) -> None:
    """Multiplies an optimiser's steps on the shared parameters by `weight`.

    A factor on the loss would not: Adam divides each step by the size of its gradients.
    """
    if weight == 1:
        return
    groups = []
    for group in optimizer.param_groups:
        for is_shared, rate in ((False, group["lr"]), (True, weight * group["lr"])):
            if parameters := [p for p in group["params"] if (p in shared) == is_shared]:
                groups.append(group | {"params": parameters, "lr": rate})
    optimizer.param_groups[:] = groups


def _parameters_behind(losses: Mapping[str, Tensor]) -> set[Tensor]:
    nodes: list[Any] = [getattr(loss, "grad_fn", None) for loss in losses.values()]
    seen: set[Any] = {None}
    while nodes:
        if (node := nodes.pop()) not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    return {node.variable for node in seen if hasattr(node, "variable")}


def require_influence(name: str, losses: Mapping[str, Tensor], shared: Set[nn.Parameter]) -> None:
    """Refuses losses that would leave the agent as it is without them."""
    if not shared:
        raise InputError(
            f"The objective {name} has nothing to train for the agent, since the encoder is frozen "
            "or has no parameters. Drop the objective, or give an encoder that can learn."
        )
    if not _parameters_behind(losses) & shared:
        raise InputError(
            f"No loss of the objective {name} reaches the encoder, so this run would be the "
            f"baseline under another name. Compute {' or '.join(losses)} from `encoder(...)`, the "
            "encoder that `losses` is given, outside `torch.no_grad()` and with no `detach()`, "
            "`item()` or NumPy on the way."
        )
    # Beside a loss that trains, such a term may be meant only for the log, as an accuracy is.
    if constant := [term for term, loss in losses.items() if not loss.requires_grad]:
        log.warning(
            "In the objective %s, %s has no gradient. It is logged, and trains nothing.",
            *(name, " and ".join(constant)),
        )
