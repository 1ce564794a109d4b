"""A shard of one task's stored episodes, which answers a sampler as a shard of live replay does."""

from collections.abc import Sequence

import numpy as np

from paceline_replay.batch import Window
from paceline_replay.codec import EncodedFrames
from paceline_replay.columns import Schema
from paceline_replay.datasets.store import Dataset, Entry
from paceline_replay.mirror import Mirror
from paceline_replay.rows import Rows
from paceline_replay.shard import Answer, ColumnUpdate, Draw, DrawRequest, ShardStats
from paceline_replay.spec import EnvSpec
from paceline_replay.trees import strata


class DatasetShard:
    """Frames stay on disk. Draws are uniform over steps."""

    def __init__(
        self,
        spec: EnvSpec,
        episodes: Sequence[tuple[Dataset, Entry]],
        seed: np.random.SeedSequence,
        action_slice: tuple[int, int] | None,
        first_row: int,
        schema: Schema,
    ) -> None:
        """`action_slice` is where its actions start in a mixture's, and how many those are. With
        None the episodes are videos, and all actions are zero. `first_row` counts the rows of the
        shards before this one."""
        self._first_row = first_row
        self.rng = np.random.default_rng(seed)
        self._spec = spec
        self._episodes = episodes  # They own the mappings that `_rows` points into.
        self._action_slice = action_slice or (0, spec.action_size)
        self._rows = Rows(spec, sum(entry.steps + 1 for _, entry in episodes), schema)
        self.episode_rows: list[np.ndarray] = []  # The rows from which a step was taken.
        self.returns_to_go = np.zeros(self._rows.slots, np.float32)
        for dataset, entry in episodes:
            frames, sizes, columns = dataset.read(entry)
            if action_slice is None:
                del columns["actions"]
            rows = self._rows.append_episode(EncodedFrames(frames, sizes), columns)[:-1]
            self.episode_rows.append(rows)
            self.returns_to_go[rows] = np.cumsum(columns["rewards"][:0:-1], dtype=np.float64)[::-1]
        self._steps = sum(map(len, self.episode_rows))
        self._drawable = np.concatenate([r[:: schema.start_every_steps] for r in self.episode_rows])

    def exchange(
        self,
        _updates: list[ColumnUpdate],
        _maximum: float,
        requests: list[DrawRequest],
        mirror: Mirror | None,
    ) -> Answer:
        refill = self._rows.refill(mirror, 0) if mirror else None
        mirror = refill.mirror if refill else None

        def draw_windows(window: Window, counts: np.ndarray) -> Draw:
            rows = self._rows.spread_starts(self._choose(counts), window, self._choose, self.rng)
            return self.draw(rows, window, mirror)

        draws = [
            draw_windows(request.window, counts) if counts.any() else None
            for request, counts in requests
        ]
        return Answer(draws, self.stats(), refill)

    def stats(self) -> ShardStats:
        totals = self._rows.columns.totals()
        return ShardStats(steps_held=self._steps, drawable=len(self._drawable), totals=totals)

    def _choose(self, counts: np.ndarray) -> np.ndarray:
        """Draws, for each count, one row from each of so many equal stretches, as live replay
        does."""
        steps, (stretches, of) = len(self._drawable), strata(counts)
        return self._drawable[(stretches * steps + self.rng.integers(steps, size=len(of))) // of]

    def draw(self, rows: np.ndarray, window: Window, mirror: Mirror | None = None) -> Draw:
        windows = self._rows.gather(rows, window, self.rng, mirror)
        windows.columns |= {
            "actions": in_action_slice(self._spec, windows.columns["actions"], self._action_slice),
            "returns_to_go": self.returns_to_go[rows],
            "data_rows": self._first_row + rows,
        }
        return Draw(windows, rows, np.full(len(rows), 1 / len(self._drawable)), 0)


def in_action_slice(spec: EnvSpec, actions: np.ndarray, place: tuple[int, int]) -> np.ndarray:
    """A task's actions among a mixture's: `place` is where they start, and how many all are."""
    start, size = place
    if spec.discrete:
        return actions + start
    return np.pad(
        actions, [(0, 0)] * (actions.ndim - 1) + [(start, size - start - spec.action_size)]
    )
