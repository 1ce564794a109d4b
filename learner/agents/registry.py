"""Builds the networks that an agent's settings name."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from learner.agents.base import ActingNetwork, Agent, NoAgent
from learner.agents.cloning import Cloning, CloningNetwork
from learner.agents.decision_transformer import DecisionTransformer, SequenceNetwork
from learner.agents.drqv2 import DrQV2, DrQV2Network
from learner.agents.offline import Cql, Iql, Td3Bc
from learner.agents.rainbow import Rainbow, RainbowNetwork
from learner.config import AgentConfig, DrQV2Config
from replay.spec import EnvSpec

_PARTS: dict[str, tuple[Callable[[Any, EnvSpec], ActingNetwork], Callable[..., Agent]]] = {
    "none": (ActingNetwork, lambda _config, acting, device: NoAgent(acting, device)),
    "drqv2": (DrQV2Network, DrQV2),
    "rainbow": (RainbowNetwork, Rainbow),
    "td3bc": (DrQV2Network, Td3Bc),
    "cql": (DrQV2Network, Cql),
    "iql": (DrQV2Network, Iql),
    "bc": (CloningNetwork, Cloning),
    "dt": (SequenceNetwork, DecisionTransformer),
}


def acting_network(config: AgentConfig, spec: EnvSpec) -> ActingNetwork:
    return _PARTS[config.name][0](config, spec)


def make_agent(
    config: AgentConfig,
    spec: EnvSpec,
    acting: ActingNetwork,
    action_encoder: tuple[nn.Module, int] | None,
    device: torch.device,
) -> Agent:
    """Only a critic that takes actions has a use for `action_encoder`."""
    if isinstance(config, DrQV2Config):
        encoding = action_encoder or (nn.Identity(), spec.action_size)
        return _PARTS[config.name][1](config, acting, *encoding, device)
    return _PARTS[config.name][1](config, acting, device)
