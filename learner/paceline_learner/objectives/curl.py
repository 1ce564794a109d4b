"""CURL (Laskin et al., 2020), as SimTPR's paper compares it."""

from torch import Tensor

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import mlp
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.config import CurlConfig
from paceline_learner.objectives.losses import info_nce_at_chance
from paceline_learner.objectives.momentum import Momentum


class Curl(Momentum):
    Config = CurlConfig

    def __init__(self, config: CurlConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.predictor = mlp(config.width, config.width, config.width)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        views = self.context.augment.two_views(batch.states[0])
        latents = self.projector(encoder(views))
        return {"curl": self._contrast(latents + self.predictor(latents), views, batch.lengths > 0)}

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        return {"curl": info_nce_at_chance(batch.lengths > 0)}
