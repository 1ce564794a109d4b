"""Reads a Gymnasium action space."""

import math

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformAction

from paceline_actors.tasks import Task
from paceline_base.errors import InputError
from paceline_replay.action_range import ActionRange

UNBOUNDED = 1e9  # Such a bound stands for none, as the largest float32 or int32 does.
# With more combinations than this, each part is learned as a continuous action and rounded.
_MOST_COMBINATIONS = 256


def action_range(space: spaces.Space, task: Task | str) -> ActionRange:
    if isinstance(space, spaces.Discrete):
        first = np.array(space.start)
        return ActionRange(first, np.array(first + space.n - 1), discrete=True)
    if isinstance(space, spaces.MultiBinary | spaces.MultiDiscrete):
        is_binary = isinstance(space, spaces.MultiBinary)
        counts = np.broadcast_to(2 if is_binary else space.nvec, space.shape)  # type: ignore[union-attr]
        low = np.full(space.shape, getattr(space, "start", 0), space.dtype)
        are_few = math.prod(counts.ravel().tolist()) <= _MOST_COMBINATIONS
        return ActionRange(low, (low + counts - 1).astype(space.dtype), discrete=are_few)
    if not isinstance(space, spaces.Box):
        raise InputError(
            f"{task} acts in {space} from {type(space).__module__}, but Paceline needs Gymnasium's "
            "Discrete, MultiDiscrete, MultiBinary or a bounded Box. Its TransformAction wrapper "
            "converts actions."
        )
    if not (np.abs(np.array([space.low, space.high], np.float64)) < UNBOUNDED).all():
        raise InputError(
            f"{task} acts in {space}, but Paceline needs a bounded Box: it spreads actions "
            f"over the whole range. Declare the range that matters, within ±{UNBOUNDED:g}."
        )
    return ActionRange(space.low, space.high, discrete=False)


def with_own_actions(env: gymnasium.Env, actions: ActionRange) -> gymnasium.Env:
    """Wraps an environment that takes an agent's actions, so that it takes its task's own."""
    space: spaces.Space = spaces.Box(actions.low, actions.high, dtype=actions.low.dtype.type)
    if actions.discrete and not actions.low.shape:
        space = spaces.Discrete(actions.size, start=int(actions.low))
    return TransformAction(env, lambda own: actions.agent_actions(np.array([own]))[0], space)
