"""What the learner needs of a representation objective."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from paceline_learner.augment import Augment
from paceline_learner.config import AgentConfig
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import action_vectors
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.optimize import adam
from paceline_replay.spec import EnvSpec


@dataclass(frozen=True)
class ObjectiveContext:
    spec: EnvSpec
    agent: AgentConfig
    encoder: Encoder

    @property
    def augment(self) -> Augment:
        """The agent's own augmentation."""
        return Augment(self.agent.shift_pixels, self.agent.intensity_noise)

    def action_vectors(self, actions: Tensor) -> Tensor:
        """Actions as (..., action_size) floats: one-hot if they are discrete."""
        return action_vectors(actions, self.spec)


class Objective(nn.Module, ABC):
    """A representation loss. After each update of the agent, the sum of `losses` gets an optimiser
    step of its own, which moves the encoder too. `aux.weight` multiplies that step on the encoder.

    Under `aux.joint` that sum, times `aux.weight`, is added to the agent's own loss instead. The
    agent's optimiser then takes the place of `make_optimizer` and `max_gradient_norm`.

    Args:
        config: The objective's settings, of its `Config` class.
        context: The task's `spec`, the `agent`'s settings, its `encoder` and its `augment`.
    """

    Config: ClassVar[type[ObjectiveConfig]] = ObjectiveConfig
    # Set it if `losses` and `after_step` keep no Python state: then they may run as a CUDA graph.
    traceable = False
    max_gradient_norm: float | None = None

    def __init__(self, config: Any, context: ObjectiveContext) -> None:
        super().__init__()
        self.config = config
        self.context = context

    @abstractmethod
    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        """Returns scalar losses by name, weighted against each other. One must reach the encoder.

        Args:
            encoder: The agent's encoder, from B observations to (B, `encoder.feature_size`)
                features.
            batch: B windows of the kind that the settings' `window` asks for.
        """

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        """May return, for some of the names in `losses`, what guessing would score on this batch.

        `paceline diagnose` reports a loss that stays at that level.
        """
        return {}

    def shown_augmentation(self) -> Augment:
        """Returns the augmentation that `losses` applies, which the run's report shows."""
        return self.context.augment

    def make_optimizer(
        self, parameters: list[nn.Parameter], learning_rate: float
    ) -> torch.optim.Optimizer:
        """Returns the optimiser of these parameters, which are the encoder's and its own."""
        return adam(parameters, learning_rate)

    def critic_action_encoder(self) -> tuple[nn.Module, int] | None:
        """May return a module through which the critic sees actions, and its output's size."""
        return None

    def project(self, features: Tensor) -> Tensor | None:
        """May return a projection of (B, F) features, whose rank is then the one measured."""
        return None

    def after_step(self, encoder: Encoder) -> None:
        """Runs after each optimiser step, without gradients. Move any target networks here."""
