"""Offline agents on DrQ-v2's networks and update order, after V-D4RL (Lu et al., 2023)."""

import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.agents.base import AgentContext
from paceline_learner.agents.config import CqlConfig, IqlConfig, Td3BcConfig
from paceline_learner.agents.drqv2 import DrQV2, expectile_errors, value_network
from paceline_learner.networks.layers import action_errors

_SMALLEST_VALUE_SCALE = 1e-6
_LOG_STD_BOUNDS = (-5.0, 2.0)


class Td3Bc(DrQV2):
    """TD3+BC (Fujimoto and Gu, 2021)."""

    Config = Td3BcConfig

    def _policy_loss(self, features: Tensor, pre_tanh: Tensor, taken: Tensor) -> Tensor:
        action = self._sample_action(pre_tanh)
        value = self._value(features, action)
        scale = ranks.mean(value.detach().abs().mean()).clamp(min=_SMALLEST_VALUE_SCALE)
        cloning = action_errors(action, taken).mean()
        return cloning - self.config.value_weight * value.mean() / scale


class Cql(DrQV2):
    """CQL (Kumar et al., 2020), with no density correction and no Lagrange term."""

    Config = CqlConfig

    def _further_losses(self, features: Tensor, later: Tensor, taken: Tensor) -> dict[str, Tensor]:
        shape = (self.config.sampled_actions, *taken.shape)
        with torch.no_grad():
            uniform = 2 * torch.rand(shape, device=taken.device) - 1
            of_policy = [
                self._sample_action(self.acting.actor(f).expand(shape)) for f in (features, later)
            ]
        actions = torch.cat([taken[None], uniform, *of_policy])
        states = self.critic.trunk(features).expand(len(actions), -1, -1)
        values = self.critic.values(self.critic.outputs(states, self._encode_action(actions)))
        gap = values.logsumexp(0) - values[0]
        return {"conservative": self.config.penalty_weight * gap.sum(1).mean()}


class Iql(DrQV2):
    """IQL (Kostrikov et al., 2022). The critic alone trains the encoder."""

    Config = IqlConfig

    def __init__(self, config: IqlConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        acting = self.acting
        self.value = value_network(config, acting.encoder.feature_size, config.critic_layer_norm)
        self.log_std = nn.Parameter(torch.zeros(acting.action_size))
        self.to(context.device)
        self.optimizers["critic"].add_param_group({"params": self.value.parameters()})
        self.optimizers["actor"].add_param_group({"params": self.log_std})

    def _later_value(self, later: Tensor) -> Tensor:
        return self.value(later)[:, 0]

    def _advantage(self, features: Tensor, taken: Tensor) -> Tensor:
        with torch.no_grad():
            target = self.target_critic.value(features, self._encode_action(taken))
        return target - self.value(features.detach())[:, 0]

    def _further_losses(self, features: Tensor, later: Tensor, taken: Tensor) -> dict[str, Tensor]:
        errors = expectile_errors(self._advantage(features, taken), self.config.expectile)
        return {"value": errors.mean()}

    def _policy_loss(self, features: Tensor, pre_tanh: Tensor, taken: Tensor) -> Tensor:
        config, log_std = self.config, self.log_std.clamp(*_LOG_STD_BOUNDS)
        with torch.no_grad():
            weights = (config.inverse_temperature * self._advantage(features, taken)).exp()
        surprise = (
            ((taken - self.acting.bounded(pre_tanh)) / log_std.exp()).square() / 2 + log_std
        ).sum(1)
        return (weights.clamp(max=config.max_weight) * surprise).mean()
