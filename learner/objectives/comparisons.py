"""What the papers' comparison objectives share, and the three that need nothing more."""

import torch
from torch import Tensor, nn

from learner.device_batch import DeviceBatch
from learner.networks.encoders import Encoder
from learner.networks.layers import action_errors, mlp
from learner.objectives.base import Objective, ObjectiveContext
from learner.objectives.config import BarlowTwinsConfig, ComparisonConfig, InverseDynamicsConfig
from learner.objectives.parts import action_encoder, decorrelation


class Comparison(Objective):
    traceable = True

    def __init__(self, config: ComparisonConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.action_encoder, self._code_size = action_encoder(context.spec, config.action_encoder)

    def critic_action_encoder(self) -> tuple[nn.Module, int]:
        return self.action_encoder, self._code_size

    def _two_views(self, images: Tensor) -> Tensor:
        return torch.cat([self.context.augment(images) for _ in range(2)])


class Projecting(Comparison):
    def __init__(self, config: ComparisonConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.projector = mlp(context.encoder.feature_size, config.width, config.width)

    def project(self, features: Tensor) -> Tensor:
        return self.projector(features)


class BarlowTwins(Projecting):
    """Zbontar et al., 2021, in the form of SimTPR's decorrelation."""

    Config = BarlowTwinsConfig

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        first, second = self.projector(encoder(self._two_views(batch.states[0]))).chunk(2)
        weight = self.config.off_diagonal_weight
        return {"decorrelation": decorrelation(first, second, batch.lengths > 0, weight)}


class BehaviourCloning(Comparison):
    """Predicts the action from the features of the states in its window."""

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


class InverseDynamics(BehaviourCloning):
    """The same, seeing the next state too."""

    Config = InverseDynamicsConfig
