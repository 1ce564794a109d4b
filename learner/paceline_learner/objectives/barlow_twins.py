"""Barlow Twins (Zbontar et al., 2021), in the form of SimTPR's decorrelation."""

from torch import Tensor

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.objectives.comparison import Projecting
from paceline_learner.objectives.config import BarlowTwinsConfig
from paceline_learner.objectives.losses import decorrelation


class BarlowTwins(Projecting):
    Config = BarlowTwinsConfig

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        first, second = self.projector(
            encoder(self.context.augment.two_views(batch.states[0]))
        ).chunk(2)
        weight = self.config.off_diagonal_weight
        return {"decorrelation": decorrelation(first, second, batch.lengths > 0, weight)}
