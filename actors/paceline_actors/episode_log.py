"""Sums up each episode of a batch of environments, and keeps the results until they are taken."""

import threading
from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from paceline_actors.envs.batch import Steps

RETURN, SUCCESS = "train_return", "train_success"
# By metric, a value for each episode that has ended and has one, oldest first.
Episodes = Mapping[str, list[float]]
_MOST_NAMES = 64
_MOST_UNTAKEN_EPISODES = 100_000


class _Number:
    """Follows one number of `info` through each environment's episode."""

    def __init__(self, envs: int) -> None:
        self._sums, self._counts, self._last = np.zeros((3, envs))

    def add(self, values: np.ndarray) -> None:
        is_given = ~np.isnan(values)
        np.add(self._sums, values, out=self._sums, where=is_given)
        np.copyto(self._last, values, where=is_given)
        self._counts += is_given

    def take(self, ended: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns its mean and its last value in those of these episodes that gave it."""
        slots = ended[self._counts[ended] > 0]
        means = self._sums[slots] / self._counts[slots]
        self._sums[slots] = self._counts[slots] = 0
        return means, self._last[slots]


class EpisodeLog:
    """Any thread may call `take`.

    Attributes:
        returns: The sum of the raw rewards of each environment's episode so far.
    """

    def __init__(self, envs: int) -> None:
        self.returns = np.zeros(envs)
        self._numbers: dict[str, _Number] = {}
        self._ended: defaultdict[str, list[float]] = defaultdict(list)
        self._lock = threading.Lock()

    def add(self, steps: Steps) -> None:
        self.returns += steps.rewards
        for name, values in steps.numbers.items():
            if name not in self._numbers and len(self._numbers) < _MOST_NAMES:
                self._numbers[name] = _Number(len(self.returns))
            if name in self._numbers:
                self._numbers[name].add(values)
        if len(ended := (steps.terminated | steps.truncated).nonzero()[0]):
            self._note_ends(ended, steps.success[ended])

    def _note_ends(self, ended: np.ndarray, success: np.ndarray) -> None:
        results = {RETURN: self.returns[ended], SUCCESS: success[~np.isnan(success)]}
        self.returns[ended] = 0
        for name, number in self._numbers.items():
            results[f"info/{name}"], results[f"final_info/{name}"] = number.take(ended)
        with self._lock:
            for name, values in results.items():
                if len(values):
                    self._ended[name] += values.tolist()
                    del self._ended[name][:-_MOST_UNTAKEN_EPISODES]

    def take(self) -> Episodes:
        """Returns the episodes that have ended since the last call."""
        with self._lock:
            ended, self._ended = self._ended, defaultdict(list)
        return dict(ended)
