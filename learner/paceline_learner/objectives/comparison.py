"""Base classes of the objectives that TACO's and SimTPR's papers compare against."""

from torch import Tensor, nn

from paceline_learner.networks.layers import mlp
from paceline_learner.objectives.action_encoder import action_encoder
from paceline_learner.objectives.base import Objective, ObjectiveContext
from paceline_learner.objectives.config import ComparisonConfig


class Comparison(Objective):
    traceable = True

    def __init__(self, config: ComparisonConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.action_encoder, self._code_size = action_encoder(context.spec, config.action_encoder)

    def critic_action_encoder(self) -> tuple[nn.Module, int]:
        return self.action_encoder, self._code_size


class Projecting(Comparison):
    def __init__(self, config: ComparisonConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.projector = mlp(context.encoder.feature_size, config.width, config.width)

    def project(self, features: Tensor) -> Tensor:
        return self.projector(features)
