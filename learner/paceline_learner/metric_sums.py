"""Sums of the updates' metrics, kept on the device so that a captured update can add to them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor

from paceline_learner.divergence import require_finite


class MetricSums:
    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}  # Changed only in place, where a graph expects them.
        self._reported: dict[str, None] = {}  # The names given since the last `take_means`.
        self.updates = 0

    def add(self, metrics: Mapping[str, Tensor]) -> None:
        """Adds one update's scalars on the device. Call it inside the update, and `count` after."""
        for name in metrics.keys() - self._sums.keys():
            self._sums[name] = torch.zeros_like(metrics[name], dtype=torch.float32)
        if metrics:
            sums = [self._sums[name] for name in metrics]
            torch._foreach_add_(sums, [value.float() for value in metrics.values()])

    def count(self, names: Iterable[str]) -> None:
        """Notes on the host that an update has added metrics of these names."""
        self._reported |= dict.fromkeys(names)
        self.updates += 1

    @property
    def totals(self) -> dict[str, Tensor]:
        """The sums since the last `take_means`, by name. Later updates write over these tensors."""
        return {name: self._sums[name] for name in self._reported}

    def take_means(self) -> dict[str, float]:
        """Returns the means since the last call. It waits for the device."""
        require_finite(totals := self.totals, {})
        means = {name: total.item() / self.updates for name, total in totals.items()}
        if totals:
            torch._foreach_zero_(list(totals.values()))
        self._reported, self.updates = {}, 0
        return means

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Takes back whatever trial updates add meanwhile."""
        before = {name: total.clone() for name, total in self._sums.items()}
        yield
        for name, total in self._sums.items():
            total.copy_(before.get(name, torch.zeros_like(total)))
