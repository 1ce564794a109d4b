"""DrQ-v2 (Yarats et al., 2022)."""

import copy
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from paceline_learner.agents.actor_critic import ActorCritic
from paceline_learner.agents.base import AgentContext, AgentStep
from paceline_learner.agents.config import DrQV2Config
from paceline_learner.agents.critic import Critic
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.networks.dense import Dense
from paceline_learner.networks.layers import mlp, orthogonal, trunk
from paceline_learner.optimize import adam, follow, minimise
from paceline_learner.policy import Mode, Policy
from paceline_replay.spec import EnvSpec

ACTION_BOUND = 1 - 1e-6


def noisy_action(mean: Tensor, noise: Tensor, noise_clip: float) -> Tensor:
    """The gradient passes straight through the final clamp."""
    action = mean + noise.clamp(-noise_clip, noise_clip)
    return action + (action.clamp(-ACTION_BOUND, ACTION_BOUND) - action).detach()


class DrQV2Policy(Policy):
    """Observations to mean actions."""

    def __init__(self, config: DrQV2Config, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        self.action_size, hidden = spec.action_size, config.hidden_size
        self.actor = orthogonal(
            nn.Sequential(
                trunk(self.encoder.feature_size, config.feature_size),
                mlp(config.feature_size, hidden, hidden, spec.action_size, linear=Dense),
            )
        )

    def forward(self, observations: Observations) -> Tensor:
        return self.bounded(self.actor(self.encoder(observations)))

    def bounded(self, pre_tanh: Tensor) -> Tensor:
        """Returns the actor's outputs as mean actions, from -1 to 1."""
        mean = pre_tanh.tanh()
        if self.config.output == "linear":  # A clamp's own gradient would leave an action stuck.
            return mean + (pre_tanh.clamp(-1, 1) - mean).detach()
        return mean

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        if not mode.explore:
            return output
        noise = mode.rng.normal(0, self.exploration_std(mode), output.shape)
        return (output + noise).clip(-ACTION_BOUND, ACTION_BOUND)

    def exploration_std(self, mode: Mode) -> float:
        return self.config.noise_at(mode.global_step)


def _critic(config: DrQV2Config, encoder_size: int, action_size: int) -> Critic:
    sizes = (config.feature_size + action_size, config.hidden_size, config.hidden_size)
    head = partial(
        mlp,
        *sizes,
        layer_norm=config.critic_layer_norm,
        dropout=config.critic_dropout,
        linear=Dense,
    )
    return orthogonal(Critic(config, trunk(encoder_size, config.feature_size), head))


def value_network(config: DrQV2Config, encoder_size: int, layer_norm: bool) -> nn.Sequential:
    """Features to a state's (B, 1) value."""
    size, hidden = config.feature_size, config.hidden_size
    head = mlp(size, hidden, hidden, 1, layer_norm=layer_norm)
    return orthogonal(nn.Sequential(trunk(encoder_size, size), head))


def expectile_errors(advantage: Tensor, expectile: float) -> Tensor:
    return torch.where(advantage > 0, expectile, 1 - expectile) * advantage.square()


class DrQV2(ActorCritic):
    Config: ClassVar[type[DrQV2Config]] = DrQV2Config
    Policy: ClassVar[type[DrQV2Policy]] = DrQV2Policy
    traceable = True
    loss_methods: ClassVar[tuple[str, ...]] = ("_features", "_critic_loss", "_actor_loss")
    acting: DrQV2Policy
    noise_std: Tensor

    def __init__(self, config: DrQV2Config, context: AgentContext) -> None:
        super().__init__(config, context)
        acting, unencoded = self.acting, (nn.Identity(), context.spec.action_size)
        action_encoder, action_code_size = context.action_encoder or unencoded
        self._encode_action = action_encoder.forward  # An objective owns and saves the module.
        self.critic = _critic(config, acting.encoder.feature_size, action_code_size)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.register_buffer("noise_std", torch.tensor(config.noise_start), persistent=False)
        if config.actor_every_updates > 1:
            self.let_actor_wait(metrics=1)
        self.to(context.device)
        # Adam treats each parameter alone, so one optimiser equals the authors' two.
        valued = nn.ModuleList([acting.encoder, action_encoder, self.critic])
        self.optimizers = {
            "critic": adam(valued.parameters(), config.learning_rate),
            "actor": adam(acting.actor.parameters(), config.learning_rate),
        }

    def schedule(self, global_step: int, updates: int) -> None:
        self.noise_std.fill_(self.config.noise_at(global_step))

    def project(self, features: Tensor) -> Tensor:
        return self.critic.trunk(features)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        features = self._features(batch)
        step = self._update_critic(features, batch, weights)
        step.metrics["loss/actor"] = self._update_actor(features.detach(), batch)
        follow(self.target_critic, self.critic, self.config.target_rate)
        return step

    def _features(self, batch: DeviceBatch) -> Tensor:
        return self.encode(batch, 0)

    def _update_critic(self, features: Tensor, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        loss, step = self._critic_loss(features, batch, weights)
        step.metrics["gradient_norm"] = minimise(loss, self.optimizers["critic"])
        return step

    def _critic_loss(
        self, features: Tensor, batch: DeviceBatch, weights: Tensor
    ) -> tuple[Tensor, AgentStep]:
        config, taken = self.config, batch.actions[:, 0]
        outputs = self.critic.outputs(self.critic.trunk(features), self._encode_action(taken))
        with torch.no_grad():
            later = self.encode(batch, config.n_step)
            later_value = self._later_value(later)
            reward, bootstrap = batch.n_step_return(config.n_step, config.discount)
        loss, step = self.critic.loss(outputs, reward + bootstrap * later_value, weights)
        further = self._further_losses(features, later, taken)
        step.metrics |= {f"loss/{name}": each.detach() for name, each in further.items()}
        return sum(further.values(), loss), step

    def _later_value(self, later: Tensor) -> Tensor:
        action = self._sample_action(self.acting.actor(later))
        return self.target_critic.value(later, self._encode_action(action))

    def _further_losses(self, features: Tensor, later: Tensor, taken: Tensor) -> dict[str, Tensor]:
        """Returns the losses that an offline agent adds to the critic's."""
        return {}

    def _update_actor(self, features: Tensor, batch: DeviceBatch) -> Tensor:
        return self.step_actor(lambda: self._actor_loss(features, batch.actions[:, 0]))[0]

    def _actor_loss(self, features: Tensor, taken: Tensor) -> tuple[Tensor, Tensor]:
        pre_tanh = self.acting.actor(features)
        penalty = self.config.action_penalty * pre_tanh.square().mean()
        loss = penalty + self._policy_loss(features, pre_tanh, taken)
        return loss, loss.detach()[None]

    def _policy_loss(self, features: Tensor, pre_tanh: Tensor, taken: Tensor) -> Tensor:
        return -self._value(features, self._sample_action(pre_tanh)).mean()

    def _sample_action(self, pre_tanh: Tensor) -> Tensor:
        noise = torch.randn_like(pre_tanh) * self.noise_std
        return noisy_action(self.acting.bounded(pre_tanh), noise, self.config.noise_clip)

    def _value(self, features: Tensor, actions: Tensor) -> Tensor:
        return self.critic.value(features, self._encode_action(actions))
