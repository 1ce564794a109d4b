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
    step of its own."""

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
        """Named scalars, already weighted."""

    def shared_losses(
        self, encoder: Encoder, batch: DeviceBatch, features: dict[int, Tensor]
    ) -> dict[str, Tensor]:
        """Returns `losses` within an agent's own step, and may reuse the `features` of the states
        that the agent has encoded, which are by offset."""
        return self.losses(encoder, batch)

    def make_optimizer(
        self, parameters: list[nn.Parameter], learning_rate: float
    ) -> torch.optim.Optimizer:
        """`parameters` are the encoder's and the objective's own."""
        return adam(parameters, learning_rate)

    def critic_action_encoder(self) -> tuple[nn.Module, int] | None:
        """A module through which the critic sees actions, and the size of its output."""
        return None

    def project(self, features: Tensor) -> Tensor | None:
        """The representation whose rank is measured, if the objective has a projector."""
        return None

    def after_step(self, encoder: Encoder) -> None:
        """The place to move target networks."""
