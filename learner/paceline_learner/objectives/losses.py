"""Contrastive, cosine and decorrelation losses, as functions of tensors."""

from torch import Tensor
from torch.nn import functional

from paceline_learner import ranks
from paceline_learner.networks.layers import action_vectors, masked_mean
from paceline_replay.spec import EnvSpec

_MASKED_LOGIT = -1e30
_SMALLEST_VARIANCE = 1e-20  # The authors have no floor; it acts only on a constant column.


def info_nce(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    """Mean cross-entropy of matching row i with row i. Masked rows are not negatives either."""
    queries, keys, mask = ranks.whole_batch(queries, keys, mask)
    logits = (queries @ keys.T).where(mask[None, :], _MASKED_LOGIT)
    return masked_mean(-logits.log_softmax(1).diagonal(), mask, is_whole=True)


def info_nce_at_chance(mask: Tensor) -> Tensor:
    """Returns `info_nce` for a uniform guess. Other learners are taken to mask as many rows."""
    return (mask.sum() * ranks.group.size).clamp(min=1).log()


def action_errors_at_chance(actions: Tensor, spec: EnvSpec) -> Tensor:
    """Returns the mean of `action_errors` for the best prediction that ignores the state."""
    if not spec.discrete:
        return actions.var(0).mean()
    shares = action_vectors(actions, spec).mean(0)
    # The entropy of a sample is too low, by about Miller and Madow's term.
    return -shares.xlogy(shares).sum() + ((shares > 0).sum() - 1) / (2 * len(actions))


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
    first, second, mask = ranks.whole_batch(first, second, mask)
    rows = mask.sum()

    def standardise(view: Tensor) -> Tensor:
        view = functional.normalize(view, dim=1)
        centred = (view - masked_mean(view, mask, is_whole=True)).where(mask[:, None], 0)
        variance = centred.square().sum(0) / (rows - 1).clamp(min=1)
        return centred * variance.clamp(min=_SMALLEST_VARIANCE).rsqrt()

    correlation = standardise(first).T @ standardise(second) / rows.clamp(min=1)
    diagonal = correlation.diagonal()
    off_diagonal = correlation.square().sum() - diagonal.square().sum()
    return (diagonal - 1).square().sum() + off_diagonal_weight * off_diagonal
