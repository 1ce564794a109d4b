"""SPR (Schwarzer et al., 2021), with a model on the projection, so that any encoder fits."""

import torch
from torch import Tensor, nn

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import masked_mean, mlp
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.config import SprConfig
from paceline_learner.objectives.losses import cosine_distance
from paceline_learner.objectives.momentum import Momentum


class Spr(Momentum):
    Config = SprConfig

    def __init__(self, config: SprConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        width = config.width
        self.model = nn.Sequential(mlp(width + self._code_size, width, width), nn.LayerNorm(width))
        self.predictor = nn.Linear(width, width)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        steps, augment = self.config.steps, self.context.augment
        codes = self.action_encoder(self.context.action_vectors(batch.actions[:, :steps]))
        latent, distances = self.projector(encoder(augment(batch.states[0]))), []
        for step in range(steps):
            latent = self.model(torch.cat([latent, codes[:, step]], dim=1))
            target = self.target(augment(batch.states[step + 1]))
            distances.append(cosine_distance(self.predictor(latent), target))
        real = batch.real_steps(steps).flatten()
        return {"spr": masked_mean(torch.stack(distances, dim=1).flatten(), real)}
