"""Decision Transformer (Chen et al., 2021), on a pixel encoder with a trunk."""

import torch
from torch import Tensor, nn

from learner.agents.base import ActingNetwork, Agent, AgentStep
from learner.augment import Augment
from learner.config import DecisionTransformerConfig
from learner.device_batch import DeviceBatch
from learner.networks.layers import action_errors, action_vectors, masked_mean, orthogonal, trunk
from learner.networks.transformer import INITIAL_STD, transformer
from learner.optimize import adam, minimise
from replay.spec import EnvSpec

_MAX_GRADIENT_NORM = 0.25


class SequenceNetwork(ActingNetwork):
    def __init__(self, config: DecisionTransformerConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        width = config.hidden_size
        self._spec, self._return_scale = spec, config.return_scale or 1.0
        self.trunk = orthogonal(trunk(self.encoder.feature_size, width))
        self.return_embedding = nn.Linear(1, width)
        self.action_embedding = nn.Linear(spec.action_size, width)
        self.positions = nn.Parameter(INITIAL_STD * torch.randn(config.context_steps, 1, width))
        self.body = nn.Sequential(
            nn.LayerNorm(width),
            nn.Dropout(config.dropout),
            transformer(width, config.layers, config.heads, dropout=config.dropout),
            nn.LayerNorm(width),
        )
        self.head = nn.Linear(width, spec.action_size)

    def embed(self, observations: Tensor) -> Tensor:
        return self.trunk(self.encoder(observations))

    def forward(self, returns_to_go: Tensor, states: Tensor, actions: Tensor) -> Tensor:
        """(B, T, ...) each, the states embedded. Step t's output sees no action from t on."""
        returns = self.return_embedding(returns_to_go[..., None] / self._return_scale)
        taken = self.action_embedding(action_vectors(actions, self._spec))
        tokens = torch.stack([returns, states, taken], dim=2) + self.positions[: states.shape[1]]
        output = self.head(self.body(tokens.flatten(1, 2))[:, 1::3])
        return output if self._spec.discrete else output.tanh()


class DecisionTransformer(Agent):
    loss_methods = ("_loss",)
    acting: SequenceNetwork

    def __init__(
        self, config: DecisionTransformerConfig, acting: SequenceNetwork, device: torch.device
    ) -> None:
        super().__init__()
        self._config = config
        self._augment = Augment(config.shift_pixels, config.intensity_noise)
        self.acting = acting.to(device)
        optimizer = adam(acting.parameters(), 0.0, weight_decay=config.weight_decay)
        optimizer.param_groups[0]["lr"] = torch.zeros((), device=device)  # A graph fixes numbers.
        self.optimizers = {"dt": optimizer}

    def schedule(self, global_step: int, updates: int) -> None:
        share = min((updates + 1) / self._config.warmup_updates, 1)
        self.optimizers["dt"].param_groups[0]["lr"].fill_(share * self._config.learning_rate)

    def project(self, features: Tensor) -> Tensor:
        return self.acting.trunk(features)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        norm = minimise(loss := self._loss(batch), self.optimizers["dt"], _MAX_GRADIENT_NORM)
        return AgentStep({"loss/dt": loss, "gradient_norm": norm}, weights)

    def _loss(self, batch: DeviceBatch) -> Tensor:
        assert batch.returns_to_go is not None
        steps = self._config.context_steps
        images = self._augment(batch.sequences(steps), shared_by=steps)
        states = self.acting.embed(images).unflatten(0, (-1, steps))
        actions, rewards = batch.actions[:, :steps], batch.rewards[:, :steps]
        returns_to_go = batch.returns_to_go[:, None] - rewards.cumsum(1) + rewards
        predicted = self.acting(returns_to_go, states, actions)
        errors = action_errors(predicted.flatten(0, 1), actions.flatten(0, 1))
        return masked_mean(errors, batch.real_steps(steps).flatten())
