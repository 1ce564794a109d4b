"""The base of objectives whose targets come from a slowly following copy of the encoder."""

import copy

import torch
from torch import Tensor, nn

from paceline_learner.device_batch import Observations
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.comparison import Projecting
from paceline_learner.objectives.config import MomentumConfig
from paceline_learner.objectives.losses import cosine_nce
from paceline_learner.optimize import follow


class Momentum(Projecting):
    def __init__(self, config: MomentumConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        online = nn.Sequential(context.encoder, self.projector)
        self.target = copy.deepcopy(online).requires_grad_(False)

    def after_step(self, encoder: Encoder) -> None:
        follow(self.target, nn.Sequential(encoder, self.projector), self.config.target_rate)

    def _contrast(self, queries: Tensor, views: Observations, mask: Tensor) -> Tensor:
        """Symmetric: each view's queries against the keys of the other view."""
        pairs = zip(queries.chunk(2), self.target(views).chunk(2)[::-1], strict=True)
        return torch.stack([cosine_nce(*p, mask, self.config.temperature) for p in pairs]).mean()
