"""Behaviour cloning as an objective: predicts the action from its window's states."""

from torch import Tensor

from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import action_errors, mlp
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.comparison import Comparison
from paceline_learner.objectives.config import ComparisonConfig
from paceline_learner.objectives.losses import action_errors_at_chance


class BehaviourCloning(Comparison):
    Config = ComparisonConfig

    def __init__(self, config: ComparisonConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self._offsets = config.window(context.agent).states
        inputs = len(self._offsets) * context.encoder.feature_size
        self.head = mlp(inputs, config.width, context.spec.action_size)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        count = len(self._offsets)
        features = encoder(self.context.augment(batch.sequences(count), shared_by=count))
        predicted = self.head(features.reshape(len(batch.lengths), -1))
        return {"action": action_errors(predicted, batch.actions[:, 0]).mean()}

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        return {"action": action_errors_at_chance(batch.actions[:, 0], self.context.spec)}
