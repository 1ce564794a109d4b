"""One task's stored episodes, which answer a sampler as a shard of live replay does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from replay.batch import Request, Window
from replay.datasets.store import Dataset, Entry
from replay.rows import Rows
from replay.shard import Draw, PriorityUpdate, ShardStats
from replay.spec import EnvSpec


class DatasetShard:
    """Frames stay on disk. Draws are uniform over steps."""

    def __init__(
        self,
        spec: EnvSpec,
        episodes: Sequence[tuple[Dataset, Entry]],
        seed: np.random.SeedSequence,
        action_slice: tuple[int, int] | None = None,
    ) -> None:
        """`action_slice` is where its actions start in a mixture's, and how many those are."""
        self.rng = np.random.default_rng(seed)
        self._spec = spec
        self._episodes = episodes  # They own the mappings that `_rows` points into.
        self._action_slice = action_slice or (0, spec.action_size)
        self._rows = Rows(spec, sum(entry.steps + 1 for _, entry in episodes))
        self.episode_rows: list[np.ndarray] = []  # The rows from which a step was taken.
        self.returns_to_go = np.zeros(self._rows.slots, np.float32)
        for dataset, entry in episodes:
            frames, (sizes, actions, rewards, flags) = dataset.read(entry)
            rows = self._rows.append_mapped(frames, sizes, actions, rewards, flags)[:-1]
            self.episode_rows.append(rows)
            self.returns_to_go[rows] = np.cumsum(rewards[:0:-1], dtype=np.float64)[::-1]
        self._drawable = np.concatenate(self.episode_rows)

    def exchange(
        self, _updates: list[PriorityUpdate], _maximum: float, orders: list[tuple[Request, int]]
    ) -> tuple[list[Draw | None], ShardStats]:
        draws = [
            self._sample(request.window, count) if count else None for request, count in orders
        ]
        return draws, self.stats()

    def stats(self) -> ShardStats:
        return ShardStats(steps_held=len(self._drawable), drawable=len(self._drawable))

    def _sample(self, window: Window, count: int) -> Draw:
        """One from each of `count` equal stretches, as live replay draws."""
        steps = len(self._drawable)
        places = (np.arange(count) * steps + self.rng.integers(steps, size=count)) // count
        return self.draw(self._drawable[places], window)

    def draw(self, rows: np.ndarray, window: Window) -> Draw:
        windows, (start, size) = self._rows.gather(rows, window, self.rng), self._action_slice
        if self._spec.discrete:
            actions = windows.actions + start
        else:
            margins = (start, size - start - self._spec.action_size)
            actions = np.pad(windows.actions, ((0, 0), (0, 0), margins))
        chances = np.full(len(rows), 1 / len(self._drawable))
        return Draw(replace(windows, actions=actions), rows, chances, 0, self.returns_to_go[rows])
