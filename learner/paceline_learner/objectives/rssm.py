"""The recurrent state-space model of Hafner et al., 2019."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import masked_mean, mlp
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.comparison import Projecting
from paceline_learner.objectives.config import RssmConfig
from paceline_learner.objectives.reconstruction import gaussian_kl, mirrored_decoder, pixel_errors

_SMALLEST_STD = 0.1


def _gaussian(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw = output.chunk(2, dim=-1)
    return mean, functional.softplus(raw) + _SMALLEST_STD


class Rssm(Projecting):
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
            "reconstruction": masked_mean(pixel_errors(decoded, images, encoder), real),
            "kl": self.config.kl_weight * divergence,
        }
