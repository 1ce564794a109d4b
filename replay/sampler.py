"""Draws batches from many shards as one buffer would."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from replay.batch import Batch, Request, Window
from replay.codec import decode_frames
from replay.priorities import check_priorities
from replay.rows import PackedWindows
from replay.shard import Draw, PriorityUpdate, ShardStats
from replay.spec import EnvSpec

# Takes the arguments of `Shard.exchange` for each shard, and returns each shard's answer.
Exchange = Callable[[list[tuple[Any, ...]]], list[tuple[list[Draw | None], ShardStats]]]


def split_by_mass(size: int, masses: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Whole counts that sum to `size`, whose expectations are in proportion to `masses`."""
    cumulative = np.cumsum(masses)
    edges = np.minimum(np.floor(cumulative / cumulative[-1] * size + rng.random()), size)
    return np.diff(edges, prepend=0).astype(np.int64)


def _plain_bytes(shape: tuple[int, ...]) -> np.ndarray:
    return np.empty(shape, np.uint8)


class Sampler:
    """`sample` belongs to one thread; `update_priorities` may be called from another."""

    def __init__(
        self,
        spec: EnvSpec,
        shards: int,
        exchange: Exchange,
        seed: np.random.SeedSequence,
        allocate_frames: Callable[[tuple[int, ...]], np.ndarray] | None = None,
        decode_threads: int = 1,
    ) -> None:
        self._allocate_frames = allocate_frames
        self._decode_threads = decode_threads
        self.stats = [ShardStats()] * shards
        self._spec = spec
        self._exchange = exchange
        self._rng = np.random.default_rng(seed)
        self._updates: deque[tuple[np.ndarray, np.ndarray]] = deque()

    def update_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """They travel with the next exchange."""
        check_priorities(priorities)
        self._updates.append((keys, priorities))

    def refresh(self) -> None:
        self._round_trip([[] for _ in self.stats])

    def sample(self, requests: Sequence[Request]) -> list[Batch] | None:
        """One batch for each request, or None if the shards cannot serve them now."""
        if not any(stats.drawable for stats in self.stats):
            self.refresh()
            return None
        masses = [
            np.array([s.mass if request.prioritized else s.drawable for s in self.stats], float)
            for request in requests
        ]
        counts = [
            split_by_mass(request.size, mass, self._rng)
            for request, mass in zip(requests, masses, strict=True)
        ]
        draws = self._round_trip(
            [list(zip(requests, column.tolist(), strict=True)) for column in np.array(counts).T]
        )
        batches = []
        for index, (request, mass) in enumerate(zip(requests, masses, strict=True)):
            parts = {shard: draw for shard, answer in enumerate(draws) if (draw := answer[index])}
            if sum(len(part.rows) for part in parts.values()) < request.size:
                return None  # A shard was emptied since its mass was read.
            batches.append(self.merge(request.window, parts, mass / mass.sum()))
        return batches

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

    def _round_trip(self, orders: list[list[tuple[Request, int]]]) -> list[list[Draw | None]]:
        pending = [self._updates.popleft() for _ in range(len(self._updates))]
        calls = []
        for shard, shard_orders in enumerate(orders):
            updates = [
                PriorityUpdate(keys[own, 1], keys[own, 2], priorities[own])
                for keys, priorities in pending
                if (own := keys[:, 0] == shard).any()
            ]
            others = (s.max_priority for other, s in enumerate(self.stats) if other != shard)
            calls.append((updates, max(others, default=0.0), shard_orders))
        answers = self._exchange(calls)
        self.stats = [stats for _, stats in answers]
        return [draws for draws, _ in answers]

    def _join_frames(self, windows: list[PackedWindows]) -> tuple[np.ndarray, np.ndarray]:
        blank = sum(part.frames.count for part in windows)
        shape = (blank + 1, *self._spec.frame_shape)
        if len(windows) == 1 and windows[0].frames.key_frames is None and not self._allocate_frames:
            return windows[0].frames.data.reshape(shape), windows[0].stacks % (blank + 1)
        frames = (self._allocate_frames or _plain_bytes)(shape)
        frames[blank] = 0
        stacks, start = [], 0
        for part in windows:
            end = start + part.frames.count
            decode_frames(part.frames, frames[start:end], self._decode_threads)
            stacks.append(np.where(part.stacks < 0, blank, part.stacks + start))
            start = end
        return frames, np.concatenate(stacks, axis=1)

    def merge(self, window: Window, parts: dict[int, Draw], shares: np.ndarray) -> Batch:
        windows = [part.windows for part in parts.values()]
        frames, stacks = self._join_frames(windows)
        keys = [
            np.stack(np.broadcast_arrays(shard, part.incarnation, part.rows), axis=1)
            for shard, part in parts.items()
        ]
        returns = [part.returns_to_go for part in parts.values() if part.returns_to_go is not None]
        return Batch(
            window=window,
            frames=frames,
            stacks=stacks,
            actions=np.concatenate([part.actions for part in windows]),
            rewards=np.concatenate([part.rewards for part in windows]),
            lengths=np.concatenate([part.lengths for part in windows]),
            terminal=np.concatenate([part.terminal for part in windows]),
            # The share that was really used, so that a stale mass cannot bias the weights.
            probabilities=np.concatenate([shares[i] * p.probabilities for i, p in parts.items()]),
            keys=np.concatenate(keys),
            returns_to_go=np.concatenate(returns) if returns else None,
        )
