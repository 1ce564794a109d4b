"""ATC (Stooke et al., 2021), as SimTPR's paper compares it."""

from torch import Tensor

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.config import AtcConfig
from paceline_learner.objectives.losses import info_nce_at_chance
from paceline_learner.objectives.momentum import Momentum
from paceline_learner.objectives.predictor import Predictor


class Atc(Momentum):
    Config = AtcConfig

    def __init__(self, config: AtcConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.predictor = Predictor(config.width)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        whole = batch.lengths >= self.config.steps
        latents = self.projector(encoder(self.context.augment.two_views(batch.states[0])))
        later = self.context.augment.two_views(batch.states[self.config.steps])
        return {"atc": self._contrast(self.predictor(latents, whole.repeat(2)), later, whole)}

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        return {"atc": info_nce_at_chance(batch.lengths >= self.config.steps)}
