"""Batches on the learner's device, from shards or datasets, through the frame cache."""

import math
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch

from learner.device_batch import DeviceBatch
from learner.divergence import NonFiniteError
from learner.frame_cache import FrameCache, spare_bytes
from learner.hardware.pinned import DoubleBuffer, Event
from replay.batch import Batch, BatchRequest
from replay.sampler import Exchange, Sampler
from replay.unpacking import FeedStats, Unpacker
from services.planning.cache_budget import ring_slots
from services.planning.plan import RunPlan


@dataclass
class Drawn:
    """All that one update needs."""

    batches: dict[str, DeviceBatch]
    keys: np.ndarray
    copied: "torch.cuda.Event | None"


@dataclass
class Outcome:
    """An update's new priorities, on their way to the host. None if replay is uniform."""

    keys: np.ndarray
    priorities: torch.Tensor | None
    done: Event | None


class BatchSource:
    """`take_outcome` may be called from the updater's thread, and all else from one other."""

    def __init__(
        self, plan: RunPlan, exchange: Exchange, incarnation: int, device: torch.device
    ) -> None:
        self._plan = plan
        self._device = device
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._pinned = DoubleBuffer() if self._stream else None
        spec = plan.facts.spec
        # On a CPU, updates need the threads.
        self._unpacker = (
            Unpacker(spec, self._pinned.take, torch.get_num_threads())
            if self._pinned
            else Unpacker(spec)
        )
        seed = plan.seed("sampler", incarnation)
        self.sampler = Sampler(self._unpacker, plan.shards, exchange, seed)
        self.is_streaming = True  # Whether the last draw had frames that were not cached.
        self._outcomes: deque[Outcome] = deque()
        self._cache = FrameCache(spec.frame_shape, device)
        self._awaits_budget = plan.frame_cache_bytes is None
        self._has_updated = False
        if plan.frame_cache_bytes is not None:
            self._open_cache(plan.frame_cache_bytes)

    @property
    def feed(self) -> FeedStats:
        return replace(self._unpacker.stats)

    def _open_cache(self, budget_bytes: int) -> None:
        shape = self._plan.facts.spec.frame_shape
        if slots := ring_slots(self._plan.shard_rows, math.prod(shape), budget_bytes):
            with torch.cuda.stream(self._stream):
                self._cache = FrameCache(shape, self._device, slots)
            self._unpacker.cache_in(self._cache)

    def draw(self, updates: int, count: int = 1) -> list[Drawn]:
        """For the `count` updates that follow `updates`; for none, if replay has nothing yet."""
        if self._awaits_budget and self._has_updated:
            self._awaits_budget = False
            self._open_cache(spare_bytes(self._device))
        self.hand_over_priorities(wait=False)
        needs = [self._plan.learner.requests(updates + ahead) for ahead in range(count)]
        kinds = {name: request for own in needs for name, request in own.items()}
        requests = [
            replace(request, batches=sum(name in own for own in needs))
            for name, request in kinds.items()
        ]
        # A sleep stands for all of the device's work, which includes the gather.
        pixels = not self._plan.config.learner.simulated_update_seconds
        batches, gathered, copied = self._fetch(requests, pixels)
        if not batches:
            return []
        self.is_streaming = any(len(batch.frames) > 1 for batch in batches)
        parts = dict(zip(kinds, gathered, strict=True))
        return [
            Drawn({name: next(parts[name]) for name in own}, keys, copied)
            for own, keys in zip(needs, batches[0].keys.reshape(count, -1, 3), strict=True)
        ]

    def draw_states(self, request: BatchRequest) -> torch.Tensor:
        """Observations for a measurement outside any update."""
        _, (parts,), copied = self._fetch([request], pixels=True)
        if copied is not None:
            copied.synchronize()
        return next(parts).states[0]

    def _fetch(
        self, requests: list[BatchRequest], pixels: bool
    ) -> tuple[list[Batch], list[Iterator[DeviceBatch]], "torch.cuda.Event | None"]:
        with torch.cuda.stream(self._stream):
            batches = self.sampler.sample(requests) or []
            gathered = [
                self._cache.gather(batch, request.batches, pixels)
                for request, batch in zip(requests, batches, strict=False)
            ]
        copied = None
        if self._stream is not None and self._pinned is not None:
            self._pinned.swap(copied := self._stream.record_event())
        return batches, gathered, copied

    def take_outcome(self, outcome: Outcome) -> None:
        self._has_updated = True
        if outcome.priorities is not None:
            self._outcomes.append(outcome)

    def hand_over_priorities(self, wait: bool = True) -> None:
        """To the sampler. Without `wait`, those that the GPU has yet to make stay behind."""
        keys, priorities = [], []
        while self._outcomes:
            if (done := self._outcomes[0].done) is not None:
                if not (wait or done.query()):
                    break
                done.synchronize()
            outcome = self._outcomes.popleft()
            assert outcome.priorities is not None
            keys.append(outcome.keys)
            priorities.append(outcome.priorities.numpy())
        if keys:
            if not np.isfinite(joined := np.concatenate(priorities)).all():
                raise NonFiniteError("the loss")
            self.sampler.update_priorities(np.concatenate(keys), joined)
