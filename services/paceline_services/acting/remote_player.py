"""The player of an actor whose forward passes run on the inference server. It needs no torch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from paceline_replay.columns import Columns
from paceline_services.planning.role_plans import ActingPlan


@dataclass
class ActionRequest:
    """An actor's request for actions. It holds all of the actor's own state, so the server keeps
    none and can be replaced."""

    observations: np.ndarray
    global_step: int
    actor: int
    actors: int
    rng: dict[str, Any]
    is_first: np.ndarray
    memory: dict[str, np.ndarray]
    last_step: tuple[np.ndarray, Sequence[float]] | None  # Its actions and learning rewards.


@dataclass
class ActionReply:
    actions: np.ndarray
    recorded: Columns
    rng: dict[str, Any]
    memory: dict[str, np.ndarray]


class RemotePlayer:
    def __init__(
        self,
        plan: ActingPlan,
        index: int,
        incarnation: int,
        envs: int,
        ask: Callable[[ActionRequest], ActionReply],
    ) -> None:
        self._spec, self._ask = plan.spec, ask
        self._rng = np.random.default_rng(plan.seed("policy", index, incarnation))
        self._random_until_step = plan.pace.warmup_steps * plan.agent.random_warmup
        self._rank = (index, plan.actor.first_count)
        self._is_first = np.ones(envs, bool)
        self._memory: dict[str, np.ndarray] = {}
        self._last_step: tuple[np.ndarray, Sequence[float]] | None = None

    def set_rank(self, actor: int, actors: int) -> None:
        self._rank = (actor, actors)

    def begin_episodes(self, rows: np.ndarray | None = None) -> None:
        self._is_first[slice(None) if rows is None else rows] = True

    def explore(self, observations: np.ndarray, global_step: int) -> tuple[np.ndarray, Columns]:
        """Asks the server for exploring actions. If the server is down this raises, with nothing
        changed."""
        if global_step < self._random_until_step:
            self._memory, self._is_first[:] = {}, True
            return self._spec.random_actions(self._rng, len(observations)), {}
        rng = dict(self._rng.bit_generator.state)
        reply = self._ask(
            ActionRequest(
                observations,
                global_step,
                *self._rank,
                rng,
                self._is_first,
                self._memory,
                self._last_step,
            )
        )
        self._rng.bit_generator.state, self._memory = reply.rng, reply.memory
        self._is_first[:] = False
        return reply.actions.copy(), {name: v.copy() for name, v in reply.recorded.items()}

    def observe(self, actions: np.ndarray, rewards: ArrayLike) -> None:
        self._last_step = (actions, np.asarray(rewards).tolist()) if self._memory else None
