"""Answers several actors with one forward pass."""

import copy
import time
from collections.abc import Mapping, Sequence

import numpy as np
import torch

from learner.device_batch import unpack_observations
from learner.player import Player
from learner.policy import Mode, Policy
from services.acting.remote_player import Question, Reply
from services.planning.plan import RunPlan


class Inference:
    def __init__(self, plan: RunPlan, device: torch.device) -> None:
        self._spec, self._warmup_steps = plan.facts.spec, plan.pace.warmup_steps
        self._simulated_seconds = plan.config.actor.simulated_forward_seconds
        self._player = Player(plan.config.agent, self._spec, None, self._warmup_steps)
        self._network = policy = self._player.policy
        # An `act` of its own takes one actor's mode, and computes on the CPU.
        self.is_batched = type(policy).act is Policy.act and not policy.initial_state(1)
        self._device = device
        if self.is_batched and device.type != "cpu":
            self._network = copy.deepcopy(policy).to(device)

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        self._player.load(weights)
        if self._network is not self._player.policy:
            self._network.load_state_dict(self._player.policy.state_dict())

    @torch.no_grad()
    def answer(self, questions: Sequence[Question]) -> list[Reply]:
        if not self.is_batched:
            return [self._answer_alone(question) for question in questions]
        modes = [
            Mode(
                True,
                np.random.default_rng(0),
                q.global_step,
                q.actor,
                q.actors,
                (),
                self._warmup_steps,
            )
            for q in questions
        ]
        for mode, question in zip(modes, questions, strict=True):
            mode.rng.bit_generator.state = question.rng
        rows = [len(question.observations) for question in questions]
        outputs = self._forward(np.concatenate([q.observations for q in questions]), modes, rows)
        replies = []
        for mode, of_actor in zip(modes, np.split(outputs, np.cumsum(rows)[:-1]), strict=True):
            actions = self._player.checked(
                self._network.choose_actions(of_actor, mode), len(of_actor)
            )
            replies.append(Reply(actions, of_actor, dict(mode.rng.bit_generator.state), {}))
        return replies

    def _forward(self, stacks: np.ndarray, modes: list[Mode], rows: list[int]) -> np.ndarray:
        if self._simulated_seconds:
            time.sleep(self._simulated_seconds)
            return modes[0].rng.uniform(-1, 1, (len(stacks), self._spec.action_size))
        self._network.draw_noise(modes, rows)
        on_device = torch.from_numpy(stacks).to(self._device)
        return self._network(unpack_observations(self._spec.fields, on_device)).cpu().numpy()

    def _answer_alone(self, question: Question) -> Reply:
        player = self._player
        player.restore({**question.rng, "memory": question.memory, "is_first": question.is_first})
        player.set_rank(question.actor, question.actors)
        if question.last_step is not None:
            player.observe(*question.last_step)
        actions = player.explore(question.observations, question.global_step)
        rng = player.state()
        memory, _ = rng.pop("memory"), rng.pop("is_first")
        return Reply(actions, player.outputs, rng, memory)
