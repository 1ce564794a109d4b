"""Runs the policy on states from replay, to see its greedy actions and its dormant units."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from paceline_learner.device_batch import Observations
from paceline_learner.diagnostics.actions import describe_actions
from paceline_learner.diagnostics.dormancy import ReluOutputs, describe_dormancy
from paceline_learner.policy import Policy


def describe_policy(
    policy: Policy, parts: Sequence[Observations], represent: Callable[[Observations], Tensor]
) -> dict[str, float]:
    """Returns metrics of the policy on these batches of states.

    A policy with an `act` of its own may have a memory, which lone states lack. Its actions are
    measured in evaluation alone, and its dormant units are those that `represent` passes through.
    """
    is_plain = type(policy).act is Policy.act and type(policy).forward is not Policy.forward
    outputs, passes = [], []
    for part in parts:
        with ReluOutputs() as relus:
            outputs.append(policy(part) if is_plain else represent(part))
        passes.append(relus.layers)
    metrics = describe_dormancy(passes)
    if is_plain and outputs[0].dim() == 2:
        actions = policy.greedy(np.concatenate([each.numpy(force=True) for each in outputs]))
        # A user's `choose_actions` may read an output that `greedy` does not understand.
        width = outputs[0].shape[1] if policy.spec.discrete else actions.shape[1]
        if width == policy.spec.action_size:
            metrics |= describe_actions(actions)
    return metrics
