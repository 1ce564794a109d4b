"""A variational autoencoder (Kingma and Welling, 2014)."""

import torch
from torch import Tensor, nn

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.comparison import Comparison
from paceline_learner.objectives.config import VaeConfig
from paceline_learner.objectives.reconstruction import gaussian_kl, mirrored_decoder, pixel_errors


class Vae(Comparison):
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
            "reconstruction": pixel_errors(decoded, images, encoder).mean(),
            "kl": self.config.kl_weight * divergence.mean(),
        }
