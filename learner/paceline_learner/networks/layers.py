"""Small shared layers."""

from itertools import pairwise
from typing import TypeVar

from torch import Tensor, nn
from torch.nn import functional

from paceline_learner import ranks
from paceline_learner.networks.dense import Dense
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


def xavier(module: ModuleT, gain: float = 1.0) -> ModuleT:
    """Dopamine's and BBF's initialisation, of any layer that has a weight matrix and a bias."""
    for name, parameter in module.named_parameters():
        if name.endswith("weight") and parameter.dim() > 1:
            nn.init.xavier_uniform_(parameter, gain)
        elif name.endswith("bias"):
            nn.init.zeros_(parameter)
    return module


def relu_xavier(module: ModuleT) -> ModuleT:
    """Gives each layer MR.Q's initialisation, which is Xavier's with the gain of a ReLU."""
    return xavier(module, gain=2**0.5)


def normalised_layers(*sizes: int, activation: type[nn.Module] = nn.ELU) -> nn.Sequential:
    """Returns MR.Q's linear layers, each followed by a plain layer norm and an activation."""
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        norm = nn.LayerNorm(outputs, elementwise_affine=False)
        layers.extend([Dense(inputs, outputs), norm, activation()])
    return relu_xavier(layers)


def dueling(value: Tensor, advantage: Tensor) -> Tensor:
    """Returns action values from a (..., 1) state value and (..., actions) advantages."""
    return value + advantage - advantage.mean(-1, keepdim=True)


def mlp(
    *sizes: int, layer_norm: bool = False, dropout: float = 0.0, linear: type[nn.Linear] = nn.Linear
) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(sizes[:-1]):
        layers.append(linear(inputs, outputs))
        layers += [nn.Dropout(dropout)] if dropout else []
        layers += [nn.LayerNorm(outputs)] if layer_norm else []
        layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers, linear(sizes[-2], sizes[-1]))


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
