"""Environments, agents and objectives that each have one fault for the diagnosis to find."""

import gymnasium
import numpy as np
import torch
from custom_agent import Dqn
from toy_envs import SIZE, Centre

import paceline
from paceline_learner.agents.drqv2 import DrQV2


class Unpaid(Centre):
    def step(self, action):
        image, _, *rest = super().step(action)
        return image, 0.0, *rest


class FlatFee(Centre):
    """Like MountainCar for an agent that never arrives, it charges 1 for every step."""

    def step(self, action):
        image, _, *rest = super().step(action)
        return image, -1.0, *rest


class Unplugged(Centre):
    """Its simulator is given a random action, and never the agent's."""

    def step(self, action):
        return super().step(self.np_random.uniform(-1, 1, action.shape).astype(np.float32))


class NearlyFlatFee(Centre):
    def step(self, action):
        image, _, *rest = super().step(action)
        return image, -0.1 + 1e-9 * float(action[0]), *rest


class Blind(Centre):
    def _bar(self, position):
        return np.zeros((SIZE, SIZE, 1), np.uint8)


class Stuck(Centre):
    """Shows its first image throughout an episode."""

    def reset(self, **options):
        self.first, info = super().reset(**options)
        return self.first, info

    def step(self, action):
        return self.first, *super().step(action)[1:]


class Abrupt(Centre):
    def step(self, action):
        image, _, _, truncated, info = super().step(action)
        return image, 1.0, True, truncated, info


class PaysForNoise(Centre):
    """Pays for an action unlike the last, which exploration gives and a blind policy does not."""

    def _bar(self, position):
        return super()._bar(-1) if self.steps else super()._bar(1)

    def reset(self, **options):
        self.last = None
        return super().reset(**options)

    def step(self, action):
        image, _, *rest = super().step(action)
        reward = float(self.steps > 4 and action[0] != self.last)
        self.last = action[0]
        return image, reward, *rest


class Overestimating(DrQV2):
    """Its bootstrap grows the later value, where a discount should shrink it."""

    def _later_value(self, later):
        return 1.5 * super()._later_value(later)


class Optimistic(DrQV2):
    """Its bootstrap is a large constant."""

    def _later_value(self, later):
        return torch.full((len(later),), 20.0)


class Stubborn(Dqn):
    """Takes the first action, whatever it has learned."""

    class Policy(Dqn.Policy):
        def forward(self, observations):
            values = super().forward(observations)
            return values + 1000 * (torch.arange(values.shape[1]) == 0)


class Shrinking(paceline.Objective):
    """Draws all features to 0, with nothing to hold them apart."""

    def losses(self, encoder, batch):
        return {"size": encoder(batch.states[0]).square().mean()}


for task in (Unpaid, FlatFee, Unplugged, NearlyFlatFee, Blind, Stuck, Abrupt, PaysForNoise):
    gymnasium.register(f"{task.__name__}-v0", task)
