"""Answers several actors with one forward pass, whether or not their policy has a state."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from paceline_learner.policy import JointMode, Mode, State
from paceline_learner.state import to_arrays
from paceline_services.acting.assembly import make_player
from paceline_services.acting.device_choice import move_if_able
from paceline_services.acting.remote_player import ActionReply, ActionRequest
from paceline_services.planning.role_plans import ActingPlan

log = logging.getLogger(__name__)


class Inference:
    """Gives each actor the actions that its own forward pass would have given, up to rounding."""

    def __init__(self, plan: ActingPlan, device: torch.device) -> None:
        self._spec, self._warmup_steps = plan.spec, plan.pace.warmup_steps
        self._player = make_player(plan, self._spec, None, self._warmup_steps)
        if problem := move_if_able(self._player, device):
            log.warning("The inference server stays on the CPU: %s.", problem)
        self._has_state = bool(self._player.policy.initial_state(1))
        if not self._player.policy.acts_by_row:
            log.warning(
                "The inference server takes one actor at a time, since %s has an `act` of its own "
                "and does not declare `acts_by_row`. The manual's page on scaling shows how to.",
                type(self._player.policy).__name__,
            )
        self.passes = 0

    @property
    def device(self) -> torch.device:
        return self._player.device

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        """Loads all of the weights, or a part of them."""
        self._player.load_part(weights)

    @torch.no_grad()
    def answer(self, requests: Sequence[ActionRequest]) -> list[ActionReply]:
        if self._player.policy.acts_by_row:
            return self._one_pass(requests)
        return [reply for request in requests for reply in self._one_pass([request])]

    def _mode_of(self, request: ActionRequest) -> Mode:
        rng = np.random.default_rng(0)
        rng.bit_generator.state = request.rng
        place = (request.global_step, request.actor, request.actors)
        return Mode(True, rng, *place, (), self._warmup_steps)

    def _one_pass(self, requests: Sequence[ActionRequest]) -> list[ActionReply]:
        player, modes = self._player, list(map(self._mode_of, requests))
        batch = JointMode(modes, [len(request.observations) for request in requests])
        stacks = np.concatenate([request.observations for request in requests])
        is_first = torch.tensor(np.concatenate([r.is_first for r in requests])).to(self.device)
        state = player.restarted(self._state_of(requests), is_first) if self._has_state else {}
        mode = batch if player.policy.acts_by_row else modes[0]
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
