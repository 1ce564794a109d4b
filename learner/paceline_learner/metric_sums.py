"""Sums of the updates' metrics, kept on the device so that a captured update can add to them."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor


class MetricSums:
    def __init__(self) -> None:
        self._sums: dict[str, Tensor] = {}  # Changed only in place, where a graph expects them.
        self._reported: dict[str, None] = {}  # The names given since the last `take_means`.
        self.updates = 0

    def add(self, metrics: Mapping[str, Tensor]) -> None:
        """Adds one update's scalars on the device. Call it inside the update, and `count` after."""
        for name, value in metrics.items():
            if name not in self._sums:
                self._sums[name] = torch.zeros_like(value, dtype=torch.float32)
        if metrics:
            sums = [self._sums[name] for name in metrics]
            torch._foreach_add_(sums, [value.float() for value in metrics.values()])

    def count(self, names: Iterable[str]) -> None:
        """Notes on the host that an update has added metrics of these names."""
        self._reported |= dict.fromkeys(names)
        self.updates += 1

    @property
    def totals(self) -> Mapping[str, Tensor]:
        """The sums since the last `take_means`, by name. Later updates write over these tensors."""
        return self._sums

    def take_means(self) -> dict[str, Tensor]:
        """Returns the means since the last call, on the device."""
        means = {name: self._sums[name].double() / self.updates for name in self._reported}
        if self._sums:  # A sum that is not finite stays so, and goes on refusing every export.
            torch._foreach_mul_(list(self._sums.values()), 0)
        self._reported, self.updates = {}, 0
        return means

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Takes back whatever trial updates add meanwhile."""
        before = {name: total.clone() for name, total in self._sums.items()}
        yield
        for name, total in self._sums.items():
            total.copy_(before.get(name, torch.zeros_like(total)))
