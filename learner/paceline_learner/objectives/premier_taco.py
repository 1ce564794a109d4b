"""Premier-TACO (Zheng et al., 2024): TACO with one hard negative, from near the positive."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import masked_mean, mlp, orthogonal, trunk
from paceline_learner.objectives.base import Objective, ObjectiveContext
from paceline_learner.objectives.config import PremierTacoConfig
from paceline_replay.batch import NEARBY


class PremierTaco(Objective):
    Config = PremierTacoConfig
    traceable = True
    config: PremierTacoConfig

    def __init__(self, config: PremierTacoConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        features, sequence_size = config.feature_size, config.steps * context.spec.action_size
        self.projection = trunk(context.encoder.feature_size, features)
        self.sequence_encoder = trunk(sequence_size, sequence_size)
        self.predictor = mlp(features + sequence_size, config.hidden_size, features)
        orthogonal(self)

    def project(self, features: Tensor) -> Tensor:
        return self.projection(features)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        def view(key: int) -> Tensor:
            return self.projection(encoder(self.context.augment(batch.states[key])))

        steps = self.config.steps
        actions = self.context.action_vectors(batch.actions[:, :steps]).flatten(1)
        predicted = self.predictor(torch.cat([view(0), self.sequence_encoder(actions)], dim=1))
        with torch.no_grad():
            targets = torch.stack([view(steps), view(NEARBY)])
        positive, negative = (predicted * targets).sum(2)
        if self.config.loss == "binary":
            errors = (softplus(-positive) + softplus(negative)) / 2
        else:
            errors = softplus(negative - positive)
        return {"premier_taco": masked_mean(errors, batch.lengths >= steps)}

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        return {"premier_taco": softplus(torch.zeros(()))}
