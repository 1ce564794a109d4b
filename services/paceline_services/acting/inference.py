"""Answers several actors with one forward pass, whether or not their policy has a state."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from paceline_learner.policy import Mode, State, host_copy
from paceline_learner.state import to_arrays
from paceline_services.acting.assembly import make_player
from paceline_services.acting.device_choice import move_if_able
from paceline_services.acting.remote_player import ActionReply, ActionRequest
from paceline_services.planning.role_plans import ActingPlan

log = logging.getLogger(__name__)


class _NeedsOneActorError(Exception):
    """A policy's `act` read something of its mode in which the actors of a batch differ."""


class _BatchMode:
    """Stands for the `Mode` of several actors. It has only what holds for all, or for one row."""

    explore = True

    def __init__(self, modes: Sequence[Mode], rows: Sequence[int]) -> None:
        self.modes, self.rows = modes, rows
        self.warmup_steps = modes[0].warmup_steps
        self._actor_of_row = np.repeat(np.arange(len(modes)), rows)

    def rng_of(self, row: int) -> np.random.Generator:
        return self.modes[self._actor_of_row[row]].rng

    def record(self, column: str, values: torch.Tensor | np.ndarray) -> None:
        for mode, own in zip(self.modes, self.split(host_copy(values)), strict=True):
            mode.record(column, own)

    def split(self, array: np.ndarray) -> list[np.ndarray]:
        """Cuts an array with a row for each environment into one part for each actor."""
        return np.split(array, np.cumsum(self.rows)[:-1])

    def __getattr__(self, name: str) -> Any:
        raise _NeedsOneActorError(name)


class Inference:
    """Gives each actor the actions that its own forward pass would have given, up to rounding."""

    def __init__(self, plan: ActingPlan, device: torch.device) -> None:
        self._spec, self._warmup_steps = plan.spec, plan.pace.warmup_steps
        self._player = make_player(plan, self._spec, None, self._warmup_steps)
        if problem := move_if_able(self._player, device):
            log.warning("The inference server stays on the CPU: %s.", problem)
        self._has_state = bool(self._player.policy.initial_state(1))
        self._explore_by_actor()
        self.is_batched = True  # Until the policy turns out to need one actor's mode.
        self.passes = 0

    @property
    def device(self) -> torch.device:
        return self._player.device

    def _explore_by_actor(self) -> None:
        """Gives the policy's two hooks for exploration each actor's own mode and rows."""
        policy: Any = self._player.policy
        choose_actions, draw_noise = policy.choose_actions, policy.draw_noise

        def choose_for_each(output: np.ndarray, mode: Any) -> np.ndarray:
            if not isinstance(mode, _BatchMode):
                return choose_actions(output, mode)
            return np.concatenate(list(map(choose_actions, mode.split(output), mode.modes)))

        def draw_for_each(modes: Sequence[Any], rows: Sequence[int]) -> None:
            is_batch = isinstance(first := modes[0], _BatchMode)
            draw_noise(*((first.modes, first.rows) if is_batch else (modes, rows)))

        policy.choose_actions, policy.draw_noise = choose_for_each, draw_for_each

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        """Loads all of the weights, or a part of them."""
        self._player.load_part(weights)

    @torch.no_grad()
    def answer(self, requests: Sequence[ActionRequest]) -> list[ActionReply]:
        if self.is_batched:
            try:
                return self._one_pass(requests)
            except _NeedsOneActorError as error:
                self.is_batched = False
                log.warning(
                    "The inference server takes one actor at a time, since the policy's `act` "
                    "reads mode.%s. To have it batched, explore in `choose_actions`, or draw from "
                    "`mode.rng_of(row)`.",
                    error,
                )
        return [reply for request in requests for reply in self._one_pass([request])]

    def _mode_of(self, request: ActionRequest) -> Mode:
        rng = np.random.default_rng(0)
        rng.bit_generator.state = request.rng
        place = (request.global_step, request.actor, request.actors)
        return Mode(True, rng, *place, (), self._warmup_steps)

    def _one_pass(self, requests: Sequence[ActionRequest]) -> list[ActionReply]:
        player, modes = self._player, list(map(self._mode_of, requests))
        batch: Any = _BatchMode(modes, [len(request.observations) for request in requests])
        stacks = np.concatenate([request.observations for request in requests])
        is_first = torch.tensor(np.concatenate([r.is_first for r in requests])).to(self.device)
        state = player.restarted(self._state_of(requests), is_first) if self._has_state else {}
        mode = batch if len(modes) > 1 else modes[0]
        actions, state = player.policy.act(player.unpacked(stacks), state, is_first, mode)
        self.passes += 1
        chosen = batch.split(player.checked(np.asarray(actions), len(stacks)))
        memory = {name: batch.split(column) for name, column in to_arrays(state).items()}
        return [
            ActionReply(
                chosen[number],
                mode.recorded,
                dict(mode.rng.bit_generator.state),
                {name: parts[number] for name, parts in memory.items()},
            )
            for number, mode in enumerate(modes)
        ]

    def _state_of(self, requests: Sequence[ActionRequest]) -> State:
        """Returns the actors' states as one, once each has observed its own last step."""
        player, spec = self._player, self._spec
        memories, actions, rewards = [], [], list[float]()
        for request in requests:
            rows = len(request.observations)
            # An actor without a memory begins episodes in all rows, which then restart anyway.
            memories.append(request.memory or to_arrays(player.policy.initial_state(rows)))
            no_step = (np.zeros((rows, *spec.action_shape), spec.action_dtype), [0.0] * rows)
            taken, earned = request.last_step or no_step
            actions.append(taken)
            rewards += earned
        joined = {name: np.concatenate([m[name] for m in memories]) for name in memories[0]}
        return player.observed(player.on_device(joined), np.concatenate(actions), rewards)
