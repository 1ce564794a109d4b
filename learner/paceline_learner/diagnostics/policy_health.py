"""Runs the policy on states from replay, to see its greedy actions and its dormant units."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from paceline_learner.device_batch import Observations
from paceline_learner.diagnostics.actions import describe_actions
from paceline_learner.diagnostics.dormancy import ReluOutputs, describe_dormancy
from paceline_learner.policy import Policy


def run_policy(
    policy: Policy, parts: Sequence[Observations], represent: Callable[[Observations], Tensor]
) -> tuple[Tensor | None, list[list[Tensor]]]:
    """Returns the policy's output on these batches of states, and each pass's ReLU outputs.

    A policy with an `act` of its own may have a memory, which lone states lack. It gives no output
    here, and its dormant units are those that `represent` passes through.
    """
    is_plain = type(policy).act is Policy.act and type(policy).forward is not Policy.forward
    outputs, passes = [], []
    for part in parts:
        with ReluOutputs() as relus:
            outputs.append(policy(part) if is_plain else represent(part))
        passes.append(relus.layers)
    return torch.cat(outputs) if is_plain and outputs[0].dim() == 2 else None, passes


def describe_policy(
    policy: Policy, output: Tensor | None, passes: Sequence[Sequence[Tensor]]
) -> dict[str, float]:
    """Returns metrics of what `run_policy` gave, once that is on the host."""
    metrics = describe_dormancy(passes)
    if output is not None:
        actions = policy.greedy(output.numpy())
        # A user's `choose_actions` may read an output that `greedy` does not understand.
        width = output.shape[1] if policy.spec.discrete else actions.shape[1]
        if width == policy.spec.action_size:
            metrics |= describe_actions(actions)
    return metrics
