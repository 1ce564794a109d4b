"""Objectives that reconstruct the pixels. Errors and divergences are summed within a state."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.config import ENCODER_LAYERS
from learner.device_batch import DeviceBatch
from learner.networks.encoders import Encoder
from learner.networks.layers import masked_mean, mlp
from learner.objectives.base import ObjectiveContext
from learner.objectives.comparisons import Comparison, Projecting
from learner.objectives.config import RssmConfig, VaeConfig

_SMALLEST_STD = 0.1


def mirrored_decoder(inputs: int, context: ObjectiveContext) -> nn.Sequential:
    """The encoder's strides and widths in reverse, ending in an observation's shape."""
    channels, side, _ = context.spec.observation_shape
    layers: list[nn.Module] = []
    for width, kernel, stride in ENCODER_LAYERS[context.agent.encoder]:
        dropped = (side - kernel) % stride
        layers = [
            nn.ReLU(),
            nn.ConvTranspose2d(width, channels, kernel, stride, 0, dropped),
            *layers,
        ]
        channels, side = width, (side - kernel) // stride + 1
    start = nn.Linear(inputs, channels * side**2), nn.Unflatten(1, (channels, side, side))
    return nn.Sequential(*start, *layers)


def gaussian_kl(mean: Tensor, std: Tensor, prior_mean: Tensor, prior_std: Tensor) -> Tensor:
    ratio, distance = std / prior_std, (mean - prior_mean) / prior_std
    return ((ratio.square() + distance.square() - 1) / 2 - ratio.log()).sum(-1)


def _pixel_errors(decoded: Tensor, images: Tensor) -> Tensor:
    return (decoded - images / 255).square().sum((1, 2, 3))


class Vae(Comparison):
    """Kingma and Welling, 2014."""

    Config = VaeConfig

    def __init__(self, config: VaeConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.projector = nn.Linear(context.encoder.feature_size, config.width)
        self.log_variance = nn.Linear(context.encoder.feature_size, config.width)
        self.decoder = mirrored_decoder(config.width, context)

    def project(self, features: Tensor) -> Tensor:
        return self.projector(features)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        features = encoder(images := self.context.augment(batch.states[0]))
        mean, std = self.projector(features), (self.log_variance(features) / 2).exp()
        decoded = self.decoder(mean + std * torch.randn_like(std))
        divergence = gaussian_kl(mean, std, torch.zeros_like(mean), torch.ones_like(std))
        return {
            "reconstruction": _pixel_errors(decoded, images).mean(),
            "kl": self.config.kl_weight * divergence.mean(),
        }


def _gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw = output.chunk(2, dim=-1)
    return mean, functional.softplus(raw) + _SMALLEST_STD


class Rssm(Projecting):
    """The recurrent state-space model of Hafner et al., 2019."""

    Config = RssmConfig

    def __init__(self, config: RssmConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        width, size = config.width, config.latent_size
        self.cell = nn.GRUCell(size + self._code_size * config.actions, width)
        self.prior = mlp(width, width, 2 * size)
        self.posterior = mlp(2 * width, width, 2 * size)
        self.decoder = mirrored_decoder(width + size, context)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        count = self.config.sequence_states
        images = self.context.augment(batch.sequences(count), shared_by=count)
        seen = self.projector(encoder(images)).unflatten(0, (-1, count))
        codes = self.action_encoder(self.context.action_vectors(batch.actions[:, : count - 1]))
        memory, states, divergences = torch.zeros_like(seen[:, 0]), [], []
        for step in range(count):
            mean, std = _gaussian(self.posterior(torch.cat([memory, seen[:, step]], dim=1)))
            latent = mean + std * torch.randn_like(std)
            divergences.append(gaussian_kl(mean, std, *_gaussian(self.prior(memory))))
            states.append(torch.cat([memory, latent], dim=1))
            if step + 1 < count:
                given = [latent, codes[:, step]] if self.config.actions else [latent]
                memory = self.cell(torch.cat(given, dim=1), memory)
        real = (torch.arange(count, device=seen.device) <= batch.lengths[:, None]).flatten()
        decoded = self.decoder(torch.stack(states, dim=1).flatten(0, 1))
        divergence = masked_mean(torch.stack(divergences, dim=1).flatten(), real)
        return {
            "reconstruction": masked_mean(_pixel_errors(decoded, images), real),
            "kl": self.config.kl_weight * divergence,
        }
