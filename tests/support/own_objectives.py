"""Objectives as a user might write them."""

import torch
from torch import nn

from paceline_learner.objectives.base import Objective


class Namesake(Objective):
    """Its one loss is 7, under a name that DrQ-v2 uses too."""

    def losses(self, encoder, batch):
        return {"critic": 7 + 0 * encoder(batch.states[0]).sum()}


class HalfPrecision(Objective):
    """Its weights and losses are bfloat16."""

    def __init__(self, config, context):
        super().__init__(config, context)
        self.head = nn.Linear(context.encoder.feature_size, 1, dtype=torch.bfloat16)

    def losses(self, encoder, batch):
        size = self.head(encoder(batch.states[0]).bfloat16()).square().mean()
        return {"size": size, "constant": torch.tensor(1 + 2**-7, dtype=torch.bfloat16)}
