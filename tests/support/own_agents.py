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


class RememberingPolicy(QPolicy):
    """Its values depend on all that it has seen, done and earned in its episode."""

    def initial_state(self, batch):
        return {"values": torch.ones(batch, self.spec.action_size)}

    def act(self, observations, state, is_first, mode):
        values = state["values"].roll(1, 1) + self(observations)
        return self.choose_actions(values.numpy(force=True), mode), {"values": values}

    def observe(self, state, actions, rewards):
        return {
            "values": state["values"].scatter_add(1, actions[:, None], rewards[:, None].float())
        }


class Remembering(Dqn):
    Policy = RememberingPolicy


class LadderedPolicy(RememberingPolicy):
    """Its `act` reads which actor it serves, after it has already drawn for that actor."""

    def act(self, observations, state, is_first, mode):
        actions, state = super().act(observations, state, is_first, mode)
        return (actions + mode.actor) % self.spec.action_size, state


class Laddered(Dqn):
    Policy = LadderedPolicy


class Unfinished(paceline.Agent):
    pass
