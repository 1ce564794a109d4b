"""What the learner needs of an agent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from learner.device_batch import DeviceBatch


@dataclass
class AgentStep:
    metrics: dict[str, Tensor]
    priorities: Tensor  # (B,)


class Agent(nn.Module, ABC):
    loss_methods: ClassVar[tuple[str, ...]]  # Each traces as one graph.
    acting: nn.Module  # All that actors need, and so all that is broadcast.
    optimizers: dict[str, torch.optim.Optimizer]

    @abstractmethod
    def schedule(self, global_step: int, updates: int) -> None:
        """Host-side work before an update, so that `update` is the same every time."""

    @abstractmethod
    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        """One gradient step, with (B,) importance weights."""

    def project(self, features: Tensor) -> Tensor:
        """The representation whose rank is measured, when no objective has a projector."""
        return features
