"""TD3+BC (Fujimoto and Gu, 2021) as an objective: the policy pretraining that Premier-TACO's paper
compares against. One actor and one critic learn from every task of the data."""

import copy

import torch
from torch import Tensor, nn
from torch.func import functional_call

from paceline_learner import ranks
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import action_errors, mlp, orthogonal, trunk
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.comparison import Comparison
from paceline_learner.objectives.config import Td3BcObjectiveConfig
from paceline_learner.optimize import follow

_SMALLEST_VALUE_SCALE = 1e-6


class _TwinCritic(nn.Module):
    def __init__(self, encoder_size: int, action_size: int, config: Td3BcObjectiveConfig) -> None:
        super().__init__()
        sizes = (config.trunk_size + action_size, config.width, config.width, 1)
        self.trunk = trunk(encoder_size, config.trunk_size)
        self.heads = nn.ModuleList([mlp(*sizes), mlp(*sizes)])

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """Returns (B, 2) values."""
        inputs = torch.cat([self.trunk(features), actions], dim=1)
        return torch.cat([head(inputs) for head in self.heads], dim=1)


class Td3BcObjective(Comparison):
    """Trains the encoder by a twin critic's loss. Unlike TD3, it adds no noise to actions."""

    Config = Td3BcObjectiveConfig
    config: Td3BcObjectiveConfig

    def __init__(self, config: Td3BcObjectiveConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        encoder_size, action_size = context.encoder.feature_size, context.spec.action_size
        head = mlp(config.trunk_size, config.width, config.width, action_size)
        self.actor = orthogonal(nn.Sequential(trunk(encoder_size, config.trunk_size), head))
        self.critic = orthogonal(_TwinCritic(encoder_size, action_size, config))
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)

    def _act(self, features: Tensor) -> Tensor:
        """Returns the actor's actions, or for discrete ones their probabilities."""
        outputs = self.actor(features)
        return outputs.softmax(1) if self.context.spec.discrete else outputs.tanh()

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        augment, taken = self.context.augment, self.context.action_vectors(batch.actions[:, 0])
        features = encoder(augment(batch.states[0]))
        with torch.no_grad():
            later = encoder(augment(batch.states[1]))
            reward, bootstrap = batch.n_step_return(1, self.context.agent.discount)
            target = reward + bootstrap * self.target_critic(later, self._act(later)).amin(1)
        errors = self.critic(features, taken) - target[:, None]

        # All losses share one backward pass, in which the actor's must not train the critic.
        fixed = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        chosen = self._act(features.detach())
        value = functional_call(self.critic, fixed, (features.detach(), chosen)).amin(1)
        scale = ranks.mean(value.detach().abs().mean()).clamp(min=_SMALLEST_VALUE_SCALE)
        return {
            "td3bc_critic": errors.square().sum(1).mean(),
            "td3bc_cloning": action_errors(chosen, taken).mean(),
            "td3bc_value": -self.config.value_weight * value.mean() / scale,
        }

    def after_step(self, encoder: Encoder) -> None:
        follow(self.target_critic, self.critic, self.config.target_rate)
