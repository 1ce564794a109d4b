"""Small shared layers."""

from itertools import pairwise
from typing import TypeVar

from torch import Tensor, nn
from torch.nn import functional

from paceline_learner import ranks
from paceline_replay.spec import EnvSpec

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def orthogonal(module: ModuleT) -> ModuleT:
    """DrQ-v2's initialisation."""
    for layer in module.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.orthogonal_(layer.weight, 2**0.5 if isinstance(layer, nn.Conv2d) else 1.0)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return module


def xavier(module: ModuleT) -> ModuleT:
    """Dopamine's and BBF's initialisation, of any layer that has a weight matrix and a bias."""
    for name, parameter in module.named_parameters():
        if name.endswith("weight") and parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter)
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
    return module


def mlp(*sizes: int, layer_norm: bool = False, dropout: float = 0.0) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers.append(nn.Linear(inputs, outputs))
        layers += [nn.Dropout(dropout)] if dropout else []
        layers += [nn.LayerNorm(outputs)] if layer_norm else []
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers, nn.Linear(sizes[-2], sizes[-1]))


def trunk(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.LayerNorm(outputs), nn.Tanh())


def action_vectors(actions: Tensor, spec: EnvSpec) -> Tensor:
    """Actions as (..., action_size) floats: one-hot if they are discrete."""
    return functional.one_hot(actions, spec.action_size).float() if spec.discrete else actions


def action_errors(predicted: Tensor, actions: Tensor) -> Tensor:
    """Returns each row's cross-entropy for logits, or its mean squared error for a vector."""
    if actions.is_floating_point():
        assert predicted.shape == actions.shape, (predicted.shape, actions.shape)
        return (predicted - actions).square().mean(1)
    return functional.cross_entropy(predicted, actions, reduction="none")


def masked_mean(values: Tensor, mask: Tensor, is_whole: bool = False) -> Tensor:
    """The mean of (N, ...) values over the rows that the (N,) mask keeps; zero if it keeps none.

    It is over the whole batch, unless the rows are those of all learners already.
    """
    assert mask.shape == values.shape[:1], (mask.shape, values.shape)
    total, count = values.where(mask.view(-1, *[1] * (values.dim() - 1)), 0).sum(0), mask.sum()
    if not is_whole and ranks.group.size > 1:
        total, count = (part.sum(0) for part in ranks.whole_batch(total[None], count[None]))
    return total / count.clamp(min=1)
