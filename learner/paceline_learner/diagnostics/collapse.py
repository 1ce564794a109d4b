"""Measures of how much of its space a representation uses."""

import logging
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

log = logging.getLogger(__name__)
RANK_THRESHOLD = 0.01
_COLLAPSED_RANK_SHARE = 0.1
_COLLAPSED_SIMILARITY = 0.9999


def gram_matrix(features: Tensor) -> Tensor:
    """Returns the smaller of XXᵀ and XᵀX, whose eigenvalues are X's squared singular values."""
    rows = features.nan_to_num().double()
    return rows @ rows.T if len(rows) < rows.shape[1] else rows.T @ rows


def rank_from_gram(gram: Tensor) -> Tensor:
    """Returns `feature_rank` from the `gram_matrix` of the features."""
    return (torch.linalg.eigvalsh(gram) > RANK_THRESHOLD**2).sum()


def feature_rank(features: Tensor) -> Tensor:
    """How many singular values of the raw, uncentred (N, D) features exceed 0.01."""
    return rank_from_gram(gram_matrix(features))


def mean_similarity(features: Tensor) -> Tensor:
    """The mean cosine between two different rows."""
    units, count = functional.normalize(features.nan_to_num().double()), len(features)
    return (units.sum(0).square().sum() - units.square().sum()) / max(count * (count - 1), 1)


def warn_of_collapse(
    shape: Sequence[int], updates: int, feature_rank: float, feature_similarity: float
) -> bool:
    """Logs a warning if the representation looks collapsed, and returns whether it did."""
    is_flat = feature_rank < _COLLAPSED_RANK_SHARE * min(shape)
    if collapsed := is_flat or feature_similarity > _COLLAPSED_SIMILARITY:
        log.warning(
            "The representation may have collapsed: at update %d its rank is %d of %d, and the "
            "mean cosine between states %.4f. Try a lower learning rate, a decorrelating or "
            "contrastive loss, or more varied data.",
            *(updates, feature_rank, min(shape), feature_similarity),
        )
    return collapsed
