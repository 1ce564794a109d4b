"""SPR (Schwarzer et al., 2021): Rainbow that also predicts its own later latent states."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.agents.base import AgentContext
from paceline_learner.agents.config import SprConfig
from paceline_learner.agents.rainbow import Rainbow, RainbowPolicy
from paceline_learner.device_batch import DeviceBatch, Observations, interleave
from paceline_learner.encoders.batch_norm import BatchNorm
from paceline_learner.encoders.encoder import MapLayout
from paceline_learner.networks.layers import action_vectors
from paceline_learner.objectives.losses import cosine_distance
from paceline_learner.optimize import follow

_SMALLEST_SPAN = 1e-5  # Added to it, for a state whose features are all alike.


def from_0_to_1(features: Tensor) -> Tensor:
    """Scales each row to lie between 0 and 1, by its own least and greatest value."""
    above = features - features.amin(1, keepdim=True)
    return above / (above.amax(1, keepdim=True) + _SMALLEST_SPAN)


class SprPolicy(RainbowPolicy):
    def features(self, observations: Observations) -> Tensor:
        return from_0_to_1(self.encoder(observations))

    def projection(self, features: Tensor) -> Tensor:
        """The head's first layer, of both streams if each has one, without noise or ReLU."""
        firsts: list[Any] = [self.shared[0]] if self.shared else [self.value[0], self.advantage[0]]
        return torch.cat([functional.linear(features, f.weight, f.bias) for f in firsts], 1)


class Transition(nn.Module):
    """A latent state and a one-hot action, to the next latent state."""

    def __init__(self, layout: MapLayout, actions: int, batch_norm: bool) -> None:
        super().__init__()
        self._layout, width = layout, layout.channels
        kernel = 3 if layout.height * layout.width > 1 else 1  # The rest would see only padding.
        self.layers = nn.Sequential(
            nn.Conv2d(width + actions, width, kernel, padding=kernel // 2),
            nn.ReLU(),
            BatchNorm(width) if batch_norm else nn.Identity(),
            nn.Conv2d(width, width, kernel, padding=kernel // 2),
            nn.ReLU(),
        )

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        maps = self._layout.maps(features)
        planes = actions[:, :, None, None].expand(-1, -1, *maps.shape[2:])
        return from_0_to_1(self._layout.features(self.layers(torch.cat([maps, planes], 1))))


class Spr(Rainbow):
    Config: ClassVar[type[SprConfig]] = SprConfig
    Policy: ClassVar[type[SprPolicy]] = SprPolicy

    def __init__(self, config: SprConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        if config.acts_with_target:
            self.online, self.acting = self.networks
            del self.target
        self.transition, self.predictor = self._draw_model()
        self.to(context.device)
        parts = nn.ModuleList([self.networks.online, self.transition, self.predictor])
        trained = [parameter for parameter in parts.parameters() if parameter.requires_grad]
        optimizer = self._make_optimizer(weight for weight in trained if weight.dim() > 1)
        biases = [bias for bias in trained if bias.dim() <= 1]
        optimizer.add_param_group({"params": biases, "weight_decay": 0.0})
        self.optimizers = {"rainbow": optimizer}
        self._clipped_apart = [[*part.parameters()] for part in parts[:2]]

    def _draw_model(self) -> tuple[nn.Module, nn.Module]:
        """An untrained transition model and predictor."""
        config, layout = self.config, self.networks.online.encoder.map_layout()
        actions, width = self.context.spec.action_size, config.hidden_size
        width *= 1 if config.shared_hidden else 2
        return Transition(layout, actions, config.transition_batch_norm), nn.Linear(width, width)

    def project(self, features: Tensor) -> Tensor:
        return self.networks.online.projection(from_0_to_1(features))

    def schedule(self, global_step: int, updates: int) -> None:
        if updates == 0:  # Weights from another run may have reached only the network that acts.
            for network in self.networks:
                network.load_state_dict(self.acting.state_dict())

    def after_update(self, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            follow(self.networks.target, self.networks.online, self.config.target_rate)
            if self.fitted_range is not None:
                self.fitted_range.follow_target(self.config.target_rate)

    def _priorities(self, cross_entropy: Tensor, target: Tensor) -> Tensor:
        """The KL divergence."""
        return cross_entropy + target.xlogy(target).sum(1)

    def _further_errors(self, features: Tensor, batch: DeviceBatch) -> dict[str, Tensor]:
        steps, (online, target) = self.config.predicted_steps, self.networks
        with torch.no_grad():
            later = self.augment(interleave([batch.states[k + 1] for k in range(steps)]))
            targets = target.projection(target.features(later))
        latents = []
        for actions in action_vectors(batch.actions[:, :steps], self.context.spec).unbind(1):
            latents.append(features := self.transition(features, actions))
        predictions = self.predictor(online.projection(interleave(latents)))
        distances = cosine_distance(predictions, targets).view(-1, steps)
        errors = distances.where(batch.real_steps(steps), 0).mean(1)
        return {"prediction": self.config.prediction_weight * errors}
