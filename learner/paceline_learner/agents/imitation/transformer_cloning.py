"""Cloning with LIBERO's transformer policy (Liu et al., 2023)."""

import numpy as np
from torch import Tensor

from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.imitation.config import TransformerCloningConfig
from paceline_learner.agents.imitation.history_policy import HistoryPolicy
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.optimize import adam, minimise
from paceline_learner.policy import Mode, State


class TransformerCloningPolicy(HistoryPolicy):
    def act(
        self, observations: Observations, state: State, is_first: Tensor, mode: Mode
    ) -> tuple[np.ndarray, State]:
        now, state = self.remember(observations, state, is_first)
        return self.head.act(now, mode), state


class TransformerCloning(Agent):
    Config, Policy = TransformerCloningConfig, TransformerCloningPolicy
    traceable = True
    loss_methods = ("_loss",)
    acting: TransformerCloningPolicy

    def __init__(self, config: TransformerCloningConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        rate, decay = config.learning_rate, config.weight_decay
        self.optimizers = {"cloning": adam(self.acting.parameters(), rate, weight_decay=decay)}

    def preview_augmentation(self, observations: Observations) -> Observations:
        return self.acting.augmented(observations, self.augment)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        norm = minimise(loss := self._loss(batch), self.optimizers["cloning"])
        return AgentStep({"loss/cloning": loss, "gradient_norm": norm}, weights)

    def _loss(self, batch: DeviceBatch) -> Tensor:
        now = self.acting.states(batch, 1, self.augment)[:, 0]
        return self.acting.head.errors(now, batch.actions[:, 0]).mean()
