"""Draws batches from many shards as one buffer would."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from paceline_replay.batch import Batch, BatchRequest, Window
from paceline_replay.columns import PRIORITY, Columns
from paceline_replay.priorities import check_priorities
from paceline_replay.shard import Answer, ColumnUpdate, DrawRequest, ShardStats
from paceline_replay.unpacking import Unpacker

# Takes the arguments of `Shard.exchange` for each shard, and returns each shard's answer.
Exchange = Callable[[list[tuple[Any, ...]]], list[Answer]]


def split_by_mass(
    size: int, masses: np.ndarray, rng: np.random.Generator, batches: int = 1
) -> np.ndarray:
    """(batches, shards) whole counts. Each batch's sum to `size`, and their expectations are in
    proportion to `masses`."""
    cumulative = np.cumsum(masses)
    edges = np.floor(cumulative / cumulative[-1] * size + rng.random((batches, 1)))
    counts = np.minimum(edges, size).astype(np.int64)
    counts[:, 1:] -= counts[:, :-1].copy()
    return counts


class Sampler:
    """`sample` belongs to one thread; `write_back` may be called from another."""

    def __init__(
        self,
        unpacker: Unpacker,
        shards: int,
        exchange: Exchange,
        seed: np.random.SeedSequence,
        demonstration_share: float = 0.0,
        written_window: Window | None = None,
    ) -> None:
        """Samples from the shards. With a `demonstration_share`, the last shard fills that much of
        every batch. Columns are written back for windows like `written_window`."""
        self._written_window = written_window
        self._demonstration_share = demonstration_share
        self._live_shards = shards - bool(demonstration_share)
        self.stats = [ShardStats()] * shards
        self._unpacker = unpacker
        self._exchange = exchange
        self._rng = np.random.default_rng(seed)
        self._updates: deque[tuple[np.ndarray, Columns]] = deque()

    def write_back(self, keys: np.ndarray, columns: Columns) -> None:
        """Queues new values for drawn windows. They travel to the shards with the next exchange."""
        if PRIORITY in columns:
            check_priorities(columns[PRIORITY])
        self._updates.append((keys, columns))

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        self.write_back(keys, {PRIORITY: priorities})

    def refresh(self) -> None:
        self._round_trip([[] for _ in self.stats])

    def sample(self, requests: Sequence[BatchRequest]) -> list[Batch] | None:
        """Returns one batch for each request, or None if the shards cannot serve them now.

        Gather their frames before the next call, which may reuse the cache's slots.
        """
        if not any(stats.drawable for stats in self.stats[: self._live_shards]):
            self.refresh()
            if not any(stats.drawable for stats in self.stats[: self._live_shards]):
                return None
        masses = [self._masses(request.prioritized) for request in requests]
        counts = [
            split_by_mass(request.size, mass, self._rng, request.batches)
            for request, mass in zip(requests, masses, strict=True)
        ]
        answers = self._round_trip(
            [
                [
                    (request, split[:, shard])
                    for request, split in zip(requests, counts, strict=True)
                ]
                for shard in range(len(self.stats))
            ]
        )
        self._unpacker.take_refills(answers, requests[0].batches)
        batches = []
        for index, (request, mass) in enumerate(zip(requests, masses, strict=True)):
            parts = {
                shard: draw for shard, answer in enumerate(answers) if (draw := answer.draws[index])
            }
            if sum(len(part.rows) for part in parts.values()) < request.size * request.batches:
                return None  # A shard was emptied since its mass was read.
            batch = self._unpacker.merge(request.window, parts, mass / mass.sum())
            if len(parts) > 1 and request.batches > 1:  # From shard by shard to batch by batch.
                numbers = np.tile(np.arange(request.batches), len(answers))
                batch = batch.take(np.repeat(numbers, counts[index].T.ravel()).argsort(stable=True))
            if (
                self._demonstration_share
                and (is_live := batch.keys[:, 0] < self._live_shards).any()
            ):
                # Their share is meant, so importance weights must not correct for it.
                batch.probabilities[~is_live] = np.median(batch.probabilities[is_live])
            for name in self.stats[0].totals:
                batch.columns[name] = np.full(len(batch.keys), self.statistic(name), np.float32)
            batches.append(batch)
        return batches

    def statistic(self, name: str) -> float:
        """Returns one of the schema's statistics over all shards, as of the last exchange."""
        total, count = np.sum([stats.totals[name] for stats in self.stats], axis=0)
        return float(total / max(count, 1))

    def _masses(self, prioritized: bool) -> np.ndarray:
        masses = np.array([s.mass if prioritized else s.drawable for s in self.stats], float)
        if share := self._demonstration_share:
            masses[-1] = masses[:-1].sum() * share / (1 - share)
        return masses

    def state(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "updates": list(self._updates),
            "stats": [asdict(stats) for stats in self.stats],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]
        self._updates = deque(map(tuple, state["updates"]))
        self.stats = [ShardStats(**stats) for stats in state["stats"]]

    def _round_trip(self, requests: list[list[DrawRequest]]) -> list[Answer]:
        pending = [self._updates[index] for index in range(len(self._updates))]
        joined = {
            name: [
                np.concatenate(parts)
                for parts in zip(*((k, c[name]) for k, c in pending if name in c), strict=True)
            ]
            for name in {name for _, columns in pending for name in columns}
        }
        calls = []
        for shard, own_requests in enumerate(requests):
            updates = [
                ColumnUpdate(name, keys[own, 1], keys[own, 2], values[own], self._written_window)
                for name, (keys, values) in joined.items()
                if (own := keys[:, 0] == shard).any()
            ]
            others = (s.max_priority for other, s in enumerate(self.stats) if other != shard)
            mirror = self._unpacker.mirrors.get(shard) if own_requests else None
            calls.append((updates, max(others, default=0.0), own_requests, mirror))
        answers = self._exchange(calls)
        for _ in pending:  # Only now: if one shard is down, the others' are sent again.
            self._updates.popleft()
        self.stats = [answer.stats for answer in answers]
        return answers
