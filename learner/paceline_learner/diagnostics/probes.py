"""Linear probes on frozen features, after SimTPR's. Each fits one split and scores another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

import torch
from torch import Tensor, nn
from torch.nn import functional

_FOCAL_EXPONENT = 2
_BATCH_SIZE = 256
_LEAST_DEVIATION_SHARE = 0.01  # Of the mean deviation. A unit that seldom fires is not blown up.
_REWARD_PENALTY = 4e-9
_RIDGE_PENALTIES = (1e-4, 1e-3, 1e-2, 1e-1, 1.0)
_RIDGE_FITTING_SHARE = 0.8


@dataclass(frozen=True)
class Split:
    """Steps in the order in which they happened."""

    features: Tensor
    actions: Tensor
    rewards: Tensor
    state_hashes: Sequence[int] = ()


def standardised(fitted: Split, held_out: Split) -> tuple[Split, Split]:
    """Standardises both splits, by each feature's mean and deviation in the fitted split."""
    deviations, means = torch.std_mean(fitted.features, 0)
    deviations = deviations.clamp(min=_LEAST_DEVIATION_SHARE * deviations.mean() + 1e-12)
    first, second = ((split.features - means).div_(deviations) for split in (fitted, held_out))
    return replace(fitted, features=first), replace(held_out, features=second)


def repeated_share(fitted: Split, held_out: Split) -> float:
    """Returns the fraction of held-out states that are among the fitted ones too."""
    known = set(fitted.state_hashes)
    return fmean(state in known for state in held_out.state_hashes)


def f1(predicted: Tensor, actual: Tensor) -> float:
    """The F1 score of two boolean vectors, which must not both be all false."""
    return (2 * (predicted & actual).sum() / (predicted.sum() + actual.sum())).item()


def macro_f1(predicted: Tensor, actual: Tensor) -> float:
    """The mean F1 score of the classes that occur in either."""
    classes = torch.cat([predicted, actual]).unique()
    return sum(f1(predicted == label, actual == label) for label in classes) / len(classes)


def auc(scores: Tensor, actual: Tensor) -> float:
    """The chance that a true row has a higher score than a false one, with ties as half."""
    others = scores[~actual].sort().values
    beaten = (torch.searchsorted(others, scores[actual], right=ties) for ties in (False, True))
    return torch.cat(list(beaten)).double().mean().item() / len(others)


def r2(predicted: Tensor, actual: Tensor) -> float | None:
    """The explained share of the variance of all columns together."""
    variance = (actual - actual.mean(0)).square().sum()
    return 1 - ((predicted - actual).square().sum() / variance).item() if variance > 1e-12 else None


def _fit_lbfgs(loss: Callable[[Tensor], Tensor], shape: tuple[int, ...], iterations: int) -> Tensor:
    weights = torch.zeros(shape, requires_grad=True)
    optimizer = torch.optim.LBFGS(
        [weights],
        max_iter=iterations,
        history_size=10,
        tolerance_grad=1e-10,
        tolerance_change=1e-12,
        line_search_fn="strong_wolfe",
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        (value := loss(weights)).backward()
        return value.detach()

    optimizer.step(evaluate)
    return weights.detach()


def action_f1(fitted: Split, held_out: Split, actions: int, epochs: int) -> float:
    layer = nn.Linear(fitted.features.shape[1], actions)
    optimizer = torch.optim.SGD(layer.parameters(), 0.2, momentum=0.9, weight_decay=1e-6)
    halving = torch.optim.lr_scheduler.StepLR(optimizer, step_size=10, gamma=0.5)
    for _ in range(epochs):
        for rows in torch.randperm(len(fitted.actions)).split(_BATCH_SIZE):
            logits = layer(fitted.features[rows])
            errors = functional.cross_entropy(logits, fitted.actions[rows], reduction="none")
            optimizer.zero_grad()
            ((1 - (-errors).exp()) ** _FOCAL_EXPONENT * errors).mean().backward()
            nn.utils.clip_grad_norm_(layer.parameters(), 0.1)
            optimizer.step()
        halving.step()
    with torch.no_grad():
        return macro_f1(layer(held_out.features).argmax(1), held_out.actions)


def action_r2(fitted: Split, held_out: Split, iterations: int) -> float | None:
    """Ridge regression. The last fifth of the fitted split chooses its penalty."""
    centre, mean = fitted.features.mean(0), fitted.actions.mean(0)
    scale = fitted.features.var(0).mean().sqrt().clamp(min=1e-12)
    inputs, targets = (fitted.features - centre).div_(scale), fitted.actions - mean

    def ridge(count: int, penalty: float) -> Tensor:
        def loss(weights: Tensor) -> Tensor:
            errors = inputs[:count] @ weights - targets[:count]
            return errors.square().sum() / count + penalty * weights.square().sum()

        return _fit_lbfgs(loss, (inputs.shape[1], targets.shape[1]), iterations)

    def trial_error(penalty: float) -> float:
        count = max(1, int(_RIDGE_FITTING_SHARE * len(inputs)))
        return (inputs[count:] @ ridge(count, penalty) - targets[count:]).square().sum().item()

    weights = ridge(len(inputs), min(_RIDGE_PENALTIES, key=trial_error))
    return r2((held_out.features - centre) / scale @ weights + mean, held_out.actions)


def reward_labels(fitted: Tensor, held_out: Tensor) -> tuple[str, Tensor, Tensor]:
    """What is predicted, in words, and for each split. Dense rewards are all but never zero."""
    if (fitted != 0).float().mean() > 0.5 and len(fitted.unique()) > 2:
        median = fitted.median()
        return f"reward > {median:.4g}, the median", fitted > median, held_out > median
    return "reward is not 0", fitted != 0, held_out != 0


def reward_scores(fitted: Split, held_out: Split, iterations: int) -> dict[str, float | None]:
    """Returns the scores of a logistic probe for rewards, which are None unless both splits have
    both labels."""
    _, labels, expected = reward_labels(fitted.rewards, held_out.rewards)
    if any(split.all() or not split.any() for split in (labels, expected)):
        return {"reward_f1": None, "reward_auc": None}
    inputs, scored = (
        functional.normalize(split.features - split.features.mean(1, keepdim=True))
        for split in (fitted, held_out)
    )

    def loss(weights: Tensor) -> Tensor:
        error = functional.binary_cross_entropy_with_logits(inputs @ weights, labels.float())
        return error + _REWARD_PENALTY * weights.square().sum()

    logits = scored @ _fit_lbfgs(loss, inputs.shape[1:], iterations)
    return {"reward_f1": f1(logits > 0, expected), "reward_auc": auc(logits, expected)}
