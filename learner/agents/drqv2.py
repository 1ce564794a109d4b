"""DrQ-v2 (Yarats et al., 2022)."""

import copy

import torch
from torch import Tensor, nn

from learner.agents.base import Agent, AgentStep
from learner.augment import Augment
from learner.config import DrQV2Config
from learner.device_batch import DeviceBatch
from learner.networks.encoders import Encoder
from learner.networks.layers import mlp, orthogonal, trunk
from learner.optimize import adam, minimise
from replay.spec import EnvSpec

ACTION_BOUND = 1 - 1e-6


def noisy_action(mean: Tensor, noise: Tensor, noise_clip: float) -> Tensor:
    """The gradient passes straight through the final clamp."""
    action = mean + noise.clamp(-noise_clip, noise_clip)
    return action + (action.clamp(-ACTION_BOUND, ACTION_BOUND) - action).detach()


class DrQV2Network(nn.Module):
    """Observations to mean actions."""

    def __init__(self, config: DrQV2Config, spec: EnvSpec) -> None:
        super().__init__()
        self.encoder = Encoder(config.encoder, spec)
        hidden = config.hidden_size
        self.actor = orthogonal(
            nn.Sequential(
                trunk(self.encoder.feature_size, config.feature_size),
                mlp(config.feature_size, hidden, hidden, spec.action_size),
            )
        )

    def forward(self, observations: Tensor) -> Tensor:
        return self.actor(self.encoder(observations)).tanh()


class TwinCritic(nn.Module):
    def __init__(self, config: DrQV2Config, encoder_size: int, action_size: int) -> None:
        super().__init__()
        sizes = (config.feature_size + action_size, config.hidden_size, config.hidden_size, 1)
        self.trunk = trunk(encoder_size, config.feature_size)
        self.heads = nn.ModuleList(mlp(*sizes, layer_norm=config.critic_layer_norm) for _ in "12")
        orthogonal(self)

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """(B, 2) values."""
        inputs = torch.cat([self.trunk(features), actions], dim=1)
        return torch.cat([head(inputs) for head in self.heads], dim=1)


class DrQV2(Agent):
    acting: DrQV2Network
    noise_std: Tensor

    def __init__(
        self,
        config: DrQV2Config,
        acting: DrQV2Network,
        action_encoder: nn.Module,
        action_code_size: int,
        device: torch.device,
    ) -> None:
        super().__init__()
        self._config = config
        self._augment = Augment(config.shift_pixels, config.intensity_noise)
        self._encode_action = action_encoder.forward  # An objective owns and saves the module.
        self.acting = acting
        self.critic = TwinCritic(config, acting.encoder.feature_size, action_code_size)
        self.target_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.register_buffer("noise_std", torch.tensor(config.noise_start), persistent=False)
        self.to(device)
        # Adam treats each parameter alone, so one optimiser equals the authors' two.
        valued = nn.ModuleList([acting.encoder, action_encoder, self.critic])
        self.optimizers = {
            "critic": adam(valued.parameters(), config.learning_rate),
            "actor": adam(acting.actor.parameters(), config.learning_rate),
        }

    def schedule(self, global_step: int, updates: int) -> None:
        self.noise_std.fill_(self._config.noise_at(global_step))

    def project(self, features: Tensor) -> Tensor:
        return self.critic.trunk(features)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        features = self.acting.encoder(self._augment(batch.states[0]))
        values = self.critic(features, self._encode_action(batch.actions[:, 0]))
        errors = values - self._target_values(batch)[:, None]
        critic_loss = (weights * errors.square().sum(1)).mean()
        gradient_norm = minimise(critic_loss, self.optimizers["critic"])

        actor_loss = self._actor_loss(features.detach())
        minimise(actor_loss, self.optimizers["actor"])

        with torch.no_grad():
            targets, sources = list(self.target_critic.parameters()), list(self.critic.parameters())
            torch._foreach_lerp_(targets, sources, self._config.target_rate)  # type: ignore[arg-type]
        metrics = {
            "loss/critic": critic_loss,
            "loss/actor": actor_loss,
            "q_value": values.mean(),
            "gradient_norm": gradient_norm,
        }
        return AgentStep(metrics, errors.detach().abs().mean(1))

    def _sample_action(self, pre_tanh: Tensor) -> Tensor:
        noise = torch.randn_like(pre_tanh) * self.noise_std
        return noisy_action(pre_tanh.tanh(), noise, self._config.noise_clip)

    @torch.no_grad()
    def _target_values(self, batch: DeviceBatch) -> Tensor:
        config = self._config
        features = self.acting.encoder(self._augment(batch.states[config.n_step]))
        action = self._sample_action(self.acting.actor(features))
        value = self.target_critic(features, self._encode_action(action)).amin(1)
        reward, bootstrap = batch.n_step_return(config.n_step, config.discount)
        return reward + bootstrap * value

    def _actor_loss(self, features: Tensor) -> Tensor:
        pre_tanh = self.acting.actor(features)
        value = self.critic(features, self._encode_action(self._sample_action(pre_tanh))).amin(1)
        return self._config.action_penalty * pre_tanh.square().mean() - value.mean()
