"""Agents as a user might write them."""

import numpy as np
import recurrent_agent
import torch
from custom_agent import Dqn, QPolicy

import paceline


class CountingPolicy(QPolicy):
    """Its action is how many steps its episode has had, modulo the number of actions."""

    acts_by_row = True

    def initial_state(self, batch):
        return {"steps": torch.zeros(batch, dtype=torch.int64)}

    def act(self, observations, state, is_first, mode):
        assert torch.equal(is_first, state["steps"] == 0)
        return state["steps"].numpy() % self.spec.action_size, {"steps": state["steps"] + 1}


class Counting(Dqn):
    Policy = CountingPolicy


class RememberingPolicy(QPolicy):
    """Its values depend on all that it has seen, done and earned in its episode."""

    acts_by_row = True

    def initial_state(self, batch):
        return {"values": torch.ones(batch, self.spec.action_size)}

    def act(self, observations, state, is_first, mode):
        values = state["values"].roll(1, 1) + self(observations)
        return mode.by_actor(self.choose_actions, values.numpy(force=True)), {"values": values}

    def observe(self, state, actions, rewards):
        return {
            "values": state["values"].scatter_add(1, actions[:, None], rewards[:, None].float())
        }


class Remembering(Dqn):
    Policy = RememberingPolicy


class LadderedPolicy(RememberingPolicy):
    """Its `act` is written for one actor, though that of its parent class takes several."""

    def act(self, observations, state, is_first, mode):
        values = state["values"].roll(1, 1) + self(observations)
        actions = self.choose_actions(values.numpy(force=True), mode) + mode.rng.integers(2)
        return (actions + mode.actor) % self.spec.action_size, {"values": values}


class Laddered(Dqn):
    Policy = LadderedPolicy


class RowByRowPolicy(QPolicy):
    """Its `act` asks for each row's own mode."""

    acts_by_row = True

    def act(self, observations, state, is_first, mode):
        best = self(observations).argmax(1).tolist()
        shifts = [mode.of_row(n).actor + mode.rng_of(n).integers(2) for n in range(len(best))]
        return np.add(best, shifts) % self.spec.action_size, state


class RowByRow(Dqn):
    Policy = RowByRowPolicy


class Unfinished(paceline.Agent):
    pass


class RefreshingConfig(recurrent_agent.DrqnConfig):
    @property
    def statistics(self):
        return {"mean_draws": paceline.Statistic("draws")}

    def columns(self, spec):
        return super().columns(spec) | {"draws": paceline.Column(fill=0, writable=True)}


class Refreshing(recurrent_agent.Drqn):
    """A recurrent agent that counts in replay how often each step was drawn, and learns by that."""

    Config = RefreshingConfig

    def update(self, batch, weights):
        draws, mean = batch.columns["draws"], batch.columns["mean_draws"]
        step = super().update(batch, weights / (1 + draws.mean(1) + mean))
        metrics = step.metrics | {"mean_draws": mean[0]}
        return paceline.AgentStep(metrics, step.priorities, {"draws": draws + 1})
