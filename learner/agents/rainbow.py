"""Rainbow (Hessel et al., 2018): double, dueling, distributional, noisy, n-step, prioritized."""

import copy

import torch
from torch import Tensor, nn

from learner.agents.base import Agent, AgentStep
from learner.augment import Augment
from learner.config import RainbowConfig
from learner.device_batch import DeviceBatch
from learner.networks.encoders import Encoder
from learner.networks.noisy import NoisyLinear
from learner.optimize import adam, minimise
from replay.spec import EnvSpec

_RMSPROP_DECAY = 0.95


def project_distribution(
    probabilities: Tensor, reward: Tensor, bootstrap: Tensor, support: Tensor
) -> Tensor:
    """The (B, atoms) distribution of reward + bootstrap · z, moved back onto the support."""
    last = len(support) - 1
    moved = reward[:, None] + bootstrap[:, None] * support
    position = ((moved - support[0]) * (last / (support[-1] - support[0]))).clamp(0, last)
    # Never `ceil` for the upper atom: at a whole position both weights would be zero.
    lower = position.floor().long().clamp(0, last - 1)
    upper_share = probabilities * (position - lower)
    projected = torch.zeros_like(probabilities).scatter_add_(1, lower, probabilities - upper_share)
    return projected.scatter_add_(1, lower + 1, upper_share)


class RainbowNetwork(nn.Module):
    """Observations to action values."""

    support: Tensor

    def __init__(self, config: RainbowConfig, spec: EnvSpec) -> None:
        super().__init__()
        self.encoder = Encoder(config.encoder, spec)

        def stream(outputs: int) -> nn.Sequential:
            return nn.Sequential(
                NoisyLinear(self.encoder.feature_size, config.hidden_size, config.noisy_std),
                nn.ReLU(inplace=True),
                NoisyLinear(config.hidden_size, outputs, config.noisy_std),
            )

        self.value = stream(config.atoms)
        self.advantage = stream(spec.action_size * config.atoms)
        support = torch.linspace(config.value_min, config.value_max, config.atoms)
        self.register_buffer("support", support, persistent=False)

    def resample_noise(self, generator: torch.Generator | None = None) -> None:
        for layer in (*self.value, *self.advantage):
            if isinstance(layer, NoisyLinear):
                layer.resample(generator)

    def logits(self, features: Tensor) -> Tensor:
        """(B, actions, atoms)"""
        advantage = self.advantage(features).view(len(features), -1, len(self.support))
        return self.value(features)[:, None] + advantage - advantage.mean(1, keepdim=True)

    def forward(self, observations: Tensor) -> Tensor:
        return self.logits(self.encoder(observations)).softmax(2) @ self.support


def _of_actions(logits: Tensor, actions: Tensor) -> Tensor:
    return logits.take_along_dim(actions[:, None, None], dim=1)[:, 0]


class Rainbow(Agent):
    acting: RainbowNetwork

    def __init__(self, config: RainbowConfig, acting: RainbowNetwork, device: torch.device) -> None:
        super().__init__()
        self._config = config
        self._augment = Augment(config.shift_pixels, config.intensity_noise)
        self.acting = acting
        self.target = copy.deepcopy(acting).requires_grad_(False)
        self.to(device)
        rate, epsilon, decay = config.learning_rate, config.optimizer_epsilon, config.weight_decay
        optimizer = (
            adam(acting.parameters(), rate, eps=epsilon, weight_decay=decay)
            if config.optimizer == "adam"
            else torch.optim.RMSprop(
                acting.parameters(),
                rate,
                _RMSPROP_DECAY,
                epsilon,
                decay,
                centered=True,
                foreach=True,
            )
        )
        self.optimizers = {"rainbow": optimizer}

    def schedule(self, global_step: int, updates: int) -> None:
        if updates % self._config.target_every_updates == 0:
            self.target.load_state_dict(self.acting.state_dict())

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        config = self._config
        self.acting.resample_noise()
        self.target.resample_noise()
        features = self.acting.encoder(self._augment(batch.states[0]))
        if (scale := config.encoder_gradient_scale) != 1:
            features = features.detach().lerp(features, scale)
        log_probabilities = _of_actions(self.acting.logits(features), batch.actions[:, 0])
        log_probabilities = log_probabilities.log_softmax(1)
        cross_entropy = -(self._target_distribution(batch) * log_probabilities).sum(1)
        loss = (weights * cross_entropy).mean()
        gradient_norm = minimise(loss, self.optimizers["rainbow"], config.max_gradient_norm)
        metrics = {
            "loss/rainbow": loss,
            "q_value": (log_probabilities.detach().exp() @ self.acting.support).mean(),
            "gradient_norm": gradient_norm,
        }
        return AgentStep(metrics, cross_entropy.detach().clamp(min=0))

    @torch.no_grad()
    def _target_distribution(self, batch: DeviceBatch) -> Tensor:
        config = self._config
        observations = self._augment(batch.states[config.n_step])
        best_actions = self.acting(observations).argmax(1)
        logits = _of_actions(self.target.logits(self.target.encoder(observations)), best_actions)
        reward, bootstrap = batch.n_step_return(config.n_step, config.discount)
        return project_distribution(logits.softmax(1), reward, bootstrap, self.acting.support)
