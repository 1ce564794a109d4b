"""Batches on the learner's device, from shards or datasets, through the frame cache."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from paceline_learner import ranks
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.divergence import NonFiniteError
from paceline_learner.frame_cache import FrameCache
from paceline_learner.hardware.gpu_share import allocator_bytes
from paceline_learner.hardware.pinned import DoubleBuffer, Event
from paceline_learner.hardware.readback import record_event
from paceline_replay.batch import Batch, BatchRequest
from paceline_replay.columns import PRIORITY
from paceline_replay.datasets.shard import DatasetShard
from paceline_replay.sampler import Exchange, Sampler
from paceline_replay.unpacking import FeedStats, Unpacker
from paceline_services.planning.cache_budget import ring_slots
from paceline_services.planning.gpu_budget import MOST_BATCHES, BatchLimits, GpuBudget
from paceline_services.planning.role_plans import LearningPlan


@dataclass
class Drawn:
    """The batches of one update, with the replay keys of the agent's batch."""

    batches: dict[str, DeviceBatch]
    keys: np.ndarray
    copied: "torch.cuda.Event | None"
    priority_lag_updates: int  # Earlier updates whose priorities replay lacked at this draw.
    most_in_flight: int = MOST_BATCHES.in_flight  # Each queued update keeps its batches.


@dataclass
class WriteBack:
    """What an update writes back to replay, on its way to the host."""

    keys: np.ndarray
    columns: dict[str, torch.Tensor]  # With the priorities, unless replay is uniform.
    done: Event | None


def spare_bytes(device: torch.device, gpu_share: float) -> int:
    """Returns what this process may still allocate on its GPU."""
    free_bytes, total_bytes = torch.cuda.mem_get_info(device)
    unused_bytes = allocator_bytes(total_bytes, gpu_share) - torch.cuda.memory_reserved(device)
    return max(min(free_bytes, unused_bytes), 0)


def _with_local_shard(exchange: Exchange, last: DatasetShard) -> Exchange:
    return lambda calls: [*exchange(calls[:-1]), last.exchange(*calls[-1])]


class BatchSource:
    """Draws batches onto the device. All but `take_write_back` is for one thread."""

    _cache_class = FrameCache

    def __init__(
        self, plan: LearningPlan, exchange: Exchange, incarnation: int, device: torch.device
    ) -> None:
        self._plan = plan
        self._device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._pinned = DoubleBuffer() if self._stream else None
        spec = plan.spec
        # On a CPU, updates need the threads.
        self._unpacker = (
            Unpacker(spec, self._pinned.take, torch.get_num_threads())
            if self._pinned
            else Unpacker(spec)
        )
        stream = (incarnation, ranks.group.rank) if ranks.group.rank else (incarnation,)
        seed = plan.seed("sampler", *stream)
        self._demonstrations: DatasetShard | None = None
        # Videos and demonstrations are each the last shard, with a fixed share of the batch.
        shards, share = plan.shards, plan.last_shard_share
        if plan.demonstrations is not None:
            (self._demonstrations,) = plan.demonstrations.shards(
                lambda _: plan.seed("demonstrations", *stream), plan.schema
            )
            shards += 1
            exchange = _with_local_shard(exchange, self._demonstrations)
        window = plan.learner.requests(0)["agent"].window
        self.sampler = Sampler(self._unpacker, shards, exchange, seed, share, window)
        self.is_streaming = True  # Whether the last draw had frames that were not cached.
        self._write_backs: deque[WriteBack] = deque()
        # Counts of updates. Only `take_write_back` changes the second, so each has one thread.
        self._batches_drawn = self._write_backs_taken = self._write_backs_handed_over = 0
        self._cache = self._cache_class(spec.fields, device)
        # On a GPU, only the first update shows what is left for batches and for the cache.
        self._undivided = plan.gpu_budget
        self.limits: BatchLimits = plan.gpu_budget.fewest if plan.gpu_budget else MOST_BATCHES
        if plan.frame_cache_bytes is not None:
            self._open_cache(plan.frame_cache_bytes)

    @property
    def feed(self) -> FeedStats:
        return replace(self._unpacker.stats)

    def state(self) -> dict[str, Any]:
        rng = self._demonstrations and self._demonstrations.rng.bit_generator.state
        return self.sampler.state() | {"demonstrations": rng}

    def restore(self, state: dict[str, Any]) -> None:
        self.sampler.restore(state)
        if self._demonstrations is not None:
            self._demonstrations.rng.bit_generator.state = state["demonstrations"]

    def _open_cache(self, budget_bytes: int) -> None:
        fields = self._plan.spec.fields
        if slots := ring_slots(self._plan.shard_rows, math.prod(fields.frame_shape), budget_bytes):
            with torch.cuda.stream(self._stream):
                self._cache = self._cache_class(fields, self._device, slots)
            self._unpacker.cache_in(self._cache)

    def _divide_spare_memory(self, budget: GpuBudget) -> None:
        self._undivided = None
        spare = spare_bytes(self._device, self._plan.gpu_share)
        self.limits, cache_bytes = budget.divide(spare)
        if self._plan.frame_cache_bytes is None:
            self._open_cache(cache_bytes)

    @property
    def room_for_batches(self) -> float:
        """How many more batches may be drawn before an update is made, within the priority lag."""
        if not self._plan.writes_back:
            return math.inf
        unused = self._batches_drawn - self._write_backs_taken
        return self._plan.replay.max_priority_lag_updates + 1 - unused

    def draw(self, updates: int, count: int = 1) -> list[Drawn]:
        """Batches for the `count` updates that follow `updates`, or as many as there is room for.

        The list is empty if replay is.
        """
        if self._undivided and self._write_backs_taken:
            self._divide_spare_memory(self._undivided)
        if (count := int(min(count, self.room_for_batches))) < 1:
            return []
        most_lag = self._plan.replay.max_priority_lag_updates
        self._hand_over_write_backs(at_least=self._batches_drawn + count - 1 - most_lag)
        needs = [
            self._plan.learner.requests(updates + ahead, ranks.group.rank == 0)
            for ahead in range(count)
        ]
        kinds = {name: request for of_update in needs for name, request in of_update.items()}
        requests = [
            replace(request, batches=sum(name in of_update for of_update in needs))
            for name, request in kinds.items()
        ]
        batches, gathered, copied = self._fetch(requests)
        if not batches:
            return []
        self.is_streaming = any(len(batch.frames) > 1 for batch in batches)
        parts = dict(zip(kinds, gathered, strict=True))
        first_lag = self._batches_drawn - self._write_backs_handed_over
        self._batches_drawn += count
        keys = batches[0].keys.reshape(count, -1, 3)
        return [
            Drawn(
                {name: next(parts[name]) for name in of_update},
                *(keys[n], copied, first_lag + n, self.limits.in_flight),
            )
            for n, of_update in enumerate(needs)
        ]

    def draw_states(self, request: BatchRequest) -> Observations:
        """Observations for a measurement outside any update."""
        _, (parts,), copied = self._fetch([request])
        batch = next(parts)
        if copied is not None:
            (reader := torch.cuda.current_stream(self._device)).wait_event(copied)
            for tensor in batch.tensors():  # The caller frees them while its kernels are queued.
                tensor.record_stream(reader)
        return batch.states[0]

    def _fetch(
        self, requests: list[BatchRequest]
    ) -> tuple[list[Batch], list[Iterator[DeviceBatch]], "torch.cuda.Event | None"]:
        with nullcontext() if self._stream is None else torch.cuda.stream(self._stream):
            batches = self.sampler.sample(requests) or []
            gathered = [
                self._cache.gather(batch, request.batches)
                for request, batch in zip(requests, batches, strict=False)
            ]
        copied = None
        if self._stream is not None and self._pinned is not None:
            self._pinned.swap(copied := record_event(self._stream))
        return batches, gathered, copied

    def take_write_back(self, written: WriteBack) -> None:
        if self._plan.writes_back:
            self._write_backs.append(written)
        self._write_backs_taken += 1

    def hand_over_write_backs(self) -> None:
        """Passes to the sampler all that updates have written so far. It waits for the GPU."""
        self._hand_over_write_backs(at_least=self._write_backs_taken)

    def _hand_over_write_backs(self, at_least: int) -> None:
        """Passes on what the GPU has ready, and waits for that of the first `at_least` updates."""
        while self._write_backs:
            if (done := self._write_backs[0].done) is not None:
                if self._write_backs_handed_over >= at_least and not done.query():
                    break
                done.synchronize()
            written = self._write_backs.popleft()
            self._write_backs_handed_over += 1
            columns = {name: values.numpy() for name, values in written.columns.items()}
            if PRIORITY in columns and not np.isfinite(columns[PRIORITY]).all():
                raise NonFiniteError("the loss")
            self.sampler.write_back(written.keys, columns)
