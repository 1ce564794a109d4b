"""Losses and layers that several objectives share."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.networks.layers import masked_mean
from learner.networks.transformer import INITIAL_STD
from replay.spec import EnvSpec

_ACTION_HIDDEN_SIZE = 64
_MASKED_LOGIT = -1e30
_NORM_EPSILON = 1e-5
_SMALLEST_VARIANCE = 1e-20  # The authors have no floor; it acts only on a constant column.


def action_encoder(spec: EnvSpec, wanted: bool) -> tuple[nn.Module, int]:
    """TACO's ψ, or nothing if it is not wanted; and the size of its output."""
    if not wanted:
        return nn.Identity(), spec.action_size
    size, hidden = int(1.25 * spec.action_size) + 1, _ACTION_HIDDEN_SIZE
    layers = nn.Linear(spec.action_size, hidden), nn.Tanh(), nn.Linear(hidden, size)
    return nn.Sequential(*layers), size


def info_nce(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """Mean cross-entropy of matching row i with row i. Masked rows are not negatives either."""
    logits = (queries @ keys.T).where(mask[None, :], _MASKED_LOGIT)
    return masked_mean(-logits.log_softmax(1).diagonal(), mask)


def cosine_nce(queries: Tensor, keys: Tensor, mask: Tensor, temperature: float) -> Tensor:
    return info_nce(functional.normalize(queries) / temperature, functional.normalize(keys), mask)


def cosine_distance(predictions: Tensor, targets: Tensor) -> Tensor:
    """2 - 2 cos, for each row."""
    unit = functional.normalize
    return 2 - 2 * (unit(predictions, dim=-1) * unit(targets, dim=-1)).sum(-1)


def decorrelation(
    first: Tensor, second: Tensor, mask: Tensor, off_diagonal_weight: float
) -> Tensor:
    """How far the cross-correlation of two (M, D) views is from the identity."""
    rows = mask.sum()

    def standardise(view: Tensor) -> Tensor:
        view = functional.normalize(view, dim=1)
        centred = (view - masked_mean(view, mask)).where(mask[:, None], 0)
        variance = centred.square().sum(0) / (rows - 1).clamp(min=1)
        return centred * variance.clamp(min=_SMALLEST_VARIANCE).rsqrt()

    correlation = standardise(first).T @ standardise(second) / rows.clamp(min=1)
    diagonal = correlation.diagonal()
    off_diagonal = correlation.square().sum() - diagonal.square().sum()
    return (diagonal - 1).square().sum() + off_diagonal_weight * off_diagonal


class Predictor(nn.Module):
    """Its batch normalisation leaves padding out. It only ever trains, so it keeps no averages."""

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
