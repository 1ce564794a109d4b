"""Summarises the numbers that an environment gives in `info`, over one episode."""

from collections import Counter
from collections.abc import Mapping

_MOST_NAMES = 64


class EpisodeNumbers:
    def __init__(self) -> None:
        self._sums: dict[str, float] = {}
        self._counts: Counter[str] = Counter()
        self._last: dict[str, float] = {}

    def add(self, numbers: Mapping[str, float]) -> None:
        for name, value in numbers.items():
            if name in self._sums or len(self._sums) < _MOST_NAMES:
                self._sums[name] = self._sums.get(name, 0.0) + value
                self._counts[name] += 1
                self._last[name] = value

    def take(self) -> dict[str, float]:
        """Returns each number's mean over the steps that gave it, and its last value, and then
        forgets them."""
        summary = {f"info/{name}": total / self._counts[name] for name, total in self._sums.items()}
        summary |= {f"final_info/{name}": value for name, value in self._last.items()}
        self._sums, self._counts, self._last = {}, Counter(), {}
        return summary
