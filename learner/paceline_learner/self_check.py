"""Trial updates that leave no trace, and the comparison of two ways to make them.

A compiler's kernels round differently from the eager ones. Adam's first steps are the same size
whatever the gradient's, so they magnify that. A compiled update is therefore judged by its
gradients, with the weights held. A graph replays the very kernels that it recorded, so it is judged
by whole updates.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from paceline_learner.agents.base import AgentStep
from paceline_learner.optimize import LAST_GRADIENT_NORM, clear_moments, moments, parameters_of
from paceline_learner.state import Optimizers

Update = Callable[[], AgentStep]
_WHOLE_UPDATES = 2  # The second's losses depend on the first's optimiser steps.
_NEGLIGIBLE_VALUE = 1e-3
# A gradient that is 0 by the mathematics, as a bias's before batch norm is, is rounding alone.
_NEGLIGIBLE_SHARE_OF_GRADIENT = 0.01


@dataclass(frozen=True)
class Tolerance:
    """The largest relative differences that rounding explains."""

    values: float
    gradients: float  # More, since rounding switches some ReLUs on or off.


FLOAT32_TOLERANCE, BF16_TOLERANCE = Tolerance(0.02, 0.2), Tolerance(0.1, 0.4)


@dataclass(frozen=True)
class Reading:
    """A reading is a trial's result on the host, with the distance that still counts as equal."""

    values: Tensor
    allowed_distance: float


Readings = dict[str, Reading]


def _on_host(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", torch.float32, copy=True)


def _length(values: Tensor) -> float:
    return values.nan_to_num().double().norm().item()


def first_difference(found: Mapping[str, Reading], expected: Mapping[str, Reading]) -> str | None:
    """Describes the first reading that rounding cannot explain, if there is one."""
    if odd := found.keys() ^ expected.keys():
        return f"only one of the two updates has {min(odd)}"
    for name, reading in expected.items():
        values, right = found[name].values, reading.values
        if not _length(values - right) <= reading.allowed_distance or not torch.equal(
            values.isnan(), right.isnan()
        ):
            if right.numel() == 1:
                return f"{name} is {values.item():.6g}, and should be {right.item():.6g}"
            return f"{name} is off by {_length(values - right):.3g}, in {_length(right):.3g}"
    return None


@dataclass(frozen=True)
class Trials:
    """Runs a learner's updates for their results alone."""

    modules: nn.Module
    optimizers: Optimizers
    tolerance: Tolerance

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Puts everything back in place, where a captured graph expects it."""
        tensors = [
            *self.modules.parameters(),
            *self.modules.buffers(),
            *moments(self.optimizers.values()),
        ]
        # On the host, so that the check takes none of a GPU's memory.
        saved = {tensor: tensor.detach().to("cpu", copy=True) for tensor in tensors}
        try:
            with torch.random.fork_rng([*{t.device.index for t in tensors if t.is_cuda}]):
                yield
        finally:
            self.modules.zero_grad()
            clear_moments(self.optimizers.values())  # Some may have been made meanwhile.
            with torch.no_grad():
                for tensor, before in saved.items():
                    tensor.copy_(before)

    def with_weights_held(self, update: Update) -> Readings:
        """Returns the results and the gradients of one update, whose optimisers take no step."""
        gradients: Readings = {}
        with self.undone(), ExitStack() as hooks:
            for name, optimizer in self.optimizers.items():
                take = partial(self._take_gradients, gradients, name)
                hooks.enter_context(optimizer.register_step_pre_hook(take))
            return self._results(update(), "") | gradients

    def of_whole_updates(self, update: Update) -> Readings:
        """Returns the results of two updates, and how they changed the weights."""
        readings: Readings = {}
        with self.undone():
            before = self._weights()
            for number in range(1, _WHOLE_UPDATES + 1):
                readings |= self._results(update(), f" of update {number}")
            change = self._weights() - before
        allowed = self.tolerance.gradients * _length(change)
        return readings | {"the change of the weights": Reading(change, allowed)}

    def _weights(self) -> Tensor:
        trained = (p for p in self.modules.parameters() if p.requires_grad)
        return torch.cat([_on_host(parameter).flatten() for parameter in trained])

    def _results(self, step: AgentStep, suffix: str) -> Readings:
        readings = {}
        for name, tensor in (step.metrics | {"priority": step.priorities} | step.columns).items():
            values = _on_host(tensor)
            negligible = _NEGLIGIBLE_VALUE * values.numel() ** 0.5
            allowed = max(self.tolerance.values * _length(values), negligible)
            readings[name + suffix] = Reading(values, allowed)
        return readings

    def _take_gradients(
        self, readings: Readings, owner: str, optimizer: torch.optim.Optimizer, *_: object
    ) -> None:
        """Moves the gradients into `readings`, which leaves the optimiser nothing to step by."""
        owned = set(parameters_of(optimizer))
        gradients = {}
        for name, parameter in self.modules.named_parameters():
            if parameter in owned and parameter.grad is not None:
                gradients[name], parameter.grad = _on_host(parameter.grad), None
        if (norm := vars(optimizer).get(LAST_GRADIENT_NORM)) is not None:
            gradients_norm = _on_host(norm)  # From before clipping, which hides a wrong scale.
            allowed = self.tolerance.gradients * _length(gradients_norm)
            readings[f"the gradients' norm in the {owner} step"] = Reading(gradients_norm, allowed)
        lengths = {name: _length(gradient) for name, gradient in gradients.items()}
        negligible = _NEGLIGIBLE_SHARE_OF_GRADIENT * _length(torch.tensor([*lengths.values()]))
        for name, gradient in gradients.items():
            allowed = self.tolerance.gradients * max(lengths[name], negligible)
            readings[f"the gradient of {name} in the {owner} step"] = Reading(gradient, allowed)
