"""Agents as a user might write them."""

import torch
from custom_agent import Dqn, QPolicy

import paceline


class CountingPolicy(QPolicy):
    """Its action is how many steps its episode has had, modulo the number of actions."""

    def initial_state(self, batch):
        return {"steps": torch.zeros(batch, dtype=torch.int64)}

    def act(self, observations, state, is_first, mode):
        assert torch.equal(is_first, state["steps"] == 0)
        return state["steps"].numpy() % self.spec.action_size, {"steps": state["steps"] + 1}


class Counting(Dqn):
    Policy = CountingPolicy


class Unfinished(paceline.Agent):
    pass
