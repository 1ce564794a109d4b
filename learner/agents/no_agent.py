"""Holds the encoder in pretraining, where the objective's step is the whole update."""

from torch import Tensor

from learner.agents.base import Agent, AgentStep
from learner.agents.config import NoAgentConfig
from learner.device_batch import DeviceBatch


class NoAgent(Agent):
    Config = NoAgentConfig
    traceable = True

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        return AgentStep({}, weights)
