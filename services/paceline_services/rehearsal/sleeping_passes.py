"""The forward and backward passes of a simulated update, for several learners.

Sleeps stand for the arithmetic. Autograd hands each parameter a gradient of zeros at the moment at
which a real pass would have it, so the learners' real exchange runs, and overlaps what it would.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from paceline_learner import ranks
from paceline_learner.learner import Learner


@dataclass(frozen=True)
class _Shares:
    """The percentages of an update's CPU time that go to the parts of one optimiser's step."""

    before_gradients: float  # The forward pass, and the backward pass through other networks.
    heads_backward: float
    encoder_backward: float
    after_gradients: float


# Measured on DrQ-v2 under `paper`, with half of a batch, on one core of an AMD EPYC.
_CRITIC_SHARES = _Shares(46.0, 8.3, 29.4, 1.0)
_ACTOR_SHARES = _Shares(9.7, 4.2, 0.0, 1.4)
_LAYER_BYTES = 2**20  # Smaller layers share a sleep with the next, since every sleep overruns.


class _SleepingLayer(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, seconds: float, zeros: list[Tensor], *_: Tensor
    ) -> Tensor:
        ctx.seconds, ctx.zeros = seconds, zeros
        return inputs.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        time.sleep(ctx.seconds)
        # Autograd keeps a tensor that nothing else refers to, and would copy any other.
        return gradient, None, None, *(zeros.detach() for zeros in ctx.zeros)


class _SleepingStep:
    """One optimiser's step. It takes the shares of DrQ-v2's critic if it trains the encoder, and
    otherwise those of its actor."""

    def __init__(self, parameters: Sequence[Tensor], of_encoder: set[Tensor]) -> None:
        encoder = [parameter for parameter in parameters if parameter in of_encoder]
        heads = [parameter for parameter in parameters if parameter not in of_encoder]
        self._shares = shares = _CRITIC_SHARES if encoder else _ACTOR_SHARES
        # Our kernels give all of the encoder's gradients at the end of its backward pass.
        self._layers = [(shares.encoder_backward, encoder)] if encoder else []
        for layer in _as_layers(heads):  # A linear layer's time goes with its size.
            self._layers.append((shares.heads_backward * _bytes(layer) / _bytes(heads), layer))
        self._zeros = {parameter: torch.zeros_like(parameter) for parameter in parameters}
        backward = sum(share for share, _ in self._layers)
        self.share = shares.before_gradients + backward + shares.after_gradients

    def __call__(self, seconds_per_share: float) -> None:
        time.sleep(self._shares.before_gradients * seconds_per_share)
        loss = torch.zeros(())
        for share, layer in self._layers:
            zeros = [self._zeros[parameter] for parameter in layer]
            loss = _SleepingLayer.apply(loss, share * seconds_per_share, zeros, *layer)
        loss.backward()
        time.sleep(self._shares.after_gradients * seconds_per_share)
        for parameter in self._zeros:
            parameter.grad = None


def _bytes(parameters: Sequence[Tensor]) -> int:
    return sum(parameter.nbytes for parameter in parameters)


def _as_layers(parameters: Sequence[Tensor]) -> list[list[Tensor]]:
    """Groups parameters that a backward pass reaches together, in the forward pass's order."""
    layers: list[list[Tensor]] = []
    for parameter in reversed(parameters):
        if not layers or _bytes(layers[0]) >= _LAYER_BYTES:
            layers.insert(0, [])
        layers[0].append(parameter)
    return layers


class SleepingPasses:
    def __init__(self, learner: Learner) -> None:
        of_encoder, self._steps = set[Tensor](learner.encoder.parameters()), []
        for optimizer in learner.optimizers.values():
            owned = (p for group in optimizer.param_groups for p in group["params"])
            if trained := [parameter for parameter in owned if parameter.requires_grad]:
                self._steps.append(_SleepingStep(trained, of_encoder))

    def update(self, seconds: float) -> None:
        """Sleeps for so long in all, and takes as much longer as the exchange holds it up."""
        seconds_per_share = seconds / sum(step.share for step in self._steps)
        for step in self._steps:
            step(seconds_per_share)
        ranks.mean(torch.zeros(1))  # A real update ends by averaging its metrics.
