"""What the learner needs of an agent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from learner.config import AgentConfig
from learner.device_batch import DeviceBatch
from learner.networks.encoders import Encoder
from replay.spec import EnvSpec


@dataclass
class AgentStep:
    metrics: dict[str, Tensor]
    priorities: Tensor  # (B,)


class ActingNetwork(nn.Module):
    """All that actors need, and so all that is broadcast."""

    def __init__(self, config: AgentConfig, spec: EnvSpec) -> None:
        super().__init__()
        self.encoder = Encoder.of(config, spec)


class Agent(nn.Module, ABC):
    loss_methods: ClassVar[tuple[str, ...]]  # Each traces as one graph.
    acting: ActingNetwork
    optimizers: dict[str, torch.optim.Optimizer]

    def schedule(self, global_step: int, updates: int) -> None:
        """Host-side work before an update, so that `update` is the same every time."""

    @abstractmethod
    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        """One gradient step, with (B,) importance weights."""

    def project(self, features: Tensor) -> Tensor:
        """The representation whose rank is measured, when no objective has a projector."""
        return features


class NoAgent(Agent):
    """Holds the encoder in pretraining, where the objective's step is the whole update."""

    loss_methods = ()

    def __init__(self, acting: ActingNetwork, device: torch.device) -> None:
        super().__init__()
        self.acting, self.optimizers = acting.to(device), {}

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        return AgentStep({}, weights)
