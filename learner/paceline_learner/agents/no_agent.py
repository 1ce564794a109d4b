"""Holds the encoder in pretraining, where the objective's step is the whole update."""

from torch import Tensor

from paceline_learner.agents.base import Agent, AgentStep
from paceline_learner.agents.config import NoAgentConfig
from paceline_learner.device_batch import DeviceBatch


class NoAgent(Agent):
    Config = NoAgentConfig
    traceable = True

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        return AgentStep({}, weights)
