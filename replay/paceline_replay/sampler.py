"""Draws batches from many shards as one buffer would."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from paceline_replay.batch import Batch, BatchRequest
from paceline_replay.priorities import check_priorities
from paceline_replay.shard import Answer, Order, PriorityUpdate, ShardStats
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
    """`sample` belongs to one thread; `update_priorities` may be called from another."""

    def __init__(
        self,
        unpacker: Unpacker,
        shards: int,
        exchange: Exchange,
        seed: np.random.SeedSequence,
        demonstration_share: float = 0.0,
    ) -> None:
        """Samples from the shards. With a `demonstration_share`, the last shard fills that much of
        every batch."""
        self._demonstration_share = demonstration_share
        self._live_shards = shards - bool(demonstration_share)
        self.stats = [ShardStats()] * shards
        self._unpacker = unpacker
        self._exchange = exchange
        self._rng = np.random.default_rng(seed)
        self._updates: deque[tuple[np.ndarray, np.ndarray]] = deque()

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Queues new priorities, which travel to the shards with the next exchange."""
        check_priorities(priorities)
        self._updates.append((keys, priorities))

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
            batches.append(batch)
        return batches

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

    def _round_trip(self, orders: list[list[Order]]) -> list[Answer]:
        pending = [self._updates[index] for index in range(len(self._updates))]
        if pending:
            keys, priorities = map(np.concatenate, zip(*pending, strict=True))
        calls = []
        for shard, own_orders in enumerate(orders):
            update = None
            if pending and (is_its := keys[:, 0] == shard).any():
                update = PriorityUpdate(keys[is_its, 1], keys[is_its, 2], priorities[is_its])
            others = (s.max_priority for other, s in enumerate(self.stats) if other != shard)
            mirror = self._unpacker.mirrors.get(shard) if own_orders else None
            calls.append((update, max(others, default=0.0), own_orders, mirror))
        answers = self._exchange(calls)
        for _ in pending:  # Only now: if one shard is down, the others' are sent again.
            self._updates.popleft()
        self.stats = [answer.stats for answer in answers]
        return answers
