"""The prediction head of SimTPR and ATC."""

import torch
from torch import Tensor, nn

from paceline_learner.networks.layers import masked_mean
from paceline_learner.networks.transformer import INITIAL_STD

_NORM_EPSILON = 1e-5


class Predictor(nn.Module):
    """A predictor whose batch normalisation leaves padding out. It only ever trains, so it keeps no
    running averages."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width, bias=False)
        self.scale = nn.Parameter(torch.ones(width))
        self.offset = nn.Parameter(torch.zeros(width))
        self.output = nn.Linear(width, width)
        nn.init.normal_(self.output.weight, std=INITIAL_STD)

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        hidden = self.hidden(rows)
        centred = hidden - masked_mean(hidden, mask)
        normalised = centred * (masked_mean(centred.square(), mask) + _NORM_EPSILON).rsqrt()
        return self.output((normalised * self.scale + self.offset).relu())
