"""The learner, fed from replay. `draw` and `update` may run on two threads."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from learner.device_batch import DeviceBatch
from learner.learner import Learner, NonFiniteError
from learner.pinned import DoubleBuffer
from learner.tuning import prepare_device
from replay.sampler import Exchange, Sampler
from services.plan import RunPlan, whole_seeds
from services.weights.blob import Version, encode_weights


@dataclass
class Drawn:
    batches: dict[str, DeviceBatch]
    keys: np.ndarray
    copied: "torch.cuda.Event | None"


class Trainer:
    def __init__(self, plan: RunPlan, exchange: Exchange, incarnation: int, threads: int) -> None:
        config, spec = plan.config, plan.facts.spec
        self._plan = plan
        self._incarnation = incarnation
        self._device = prepare_device(config.learner.device, threads, config.learner.tf32)
        self._copy_stream = torch.cuda.Stream() if self._device.type == "cuda" else None
        self._pinned = DoubleBuffer() if self._device.type == "cuda" else None
        self._priorities: deque[tuple[np.ndarray, torch.Tensor, Any]] = deque()
        seed = whole_seeds(plan.seed("learner"), 1)[0]
        self.learner = Learner(plan.learner, spec, self._device, seed, plan.pretrained)
        self.sampler = Sampler(
            spec,
            plan.shards,
            exchange,
            plan.seed("sampler", incarnation),
            allocate_frames=self._pinned.take if self._pinned else None,
            decode_threads=threads if self._pinned else 1,  # On a CPU, updates need the threads.
        )

    @property
    def version(self) -> Version:
        return Version(self._incarnation, self.learner.updates)

    @property
    def gpu_memory_bytes(self) -> int:
        return torch.cuda.memory_reserved() if self._device.type == "cuda" else 0

    def draw(self, updates: int, count: int = 1) -> list[Drawn]:
        """For the `count` updates that follow `updates`; for none, if replay has nothing yet."""
        self.hand_over_priorities()
        requests = [self._plan.learner.requests(updates + ahead) for ahead in range(count)]
        batches = self.sampler.sample([request for own in requests for request in own.values()])
        with torch.cuda.stream(self._copy_stream):
            moved = [DeviceBatch.transfer(batch, self._device) for batch in batches or ()]
        copied = None
        if self._copy_stream is not None and self._pinned is not None:
            self._pinned.swap(copied := self._copy_stream.record_event())
        if batches is None:
            return []
        drawn, first = [], 0
        for own in requests:
            named = dict(zip(own, moved[first:], strict=False))
            drawn.append(Drawn(named, batches[first].keys, copied))
            first += len(own)
        return drawn

    def update(self, drawn: Drawn, steps_stored: int) -> None:
        stream = torch.cuda.current_stream() if self._copy_stream else None
        if stream is not None and drawn.copied is not None:
            stream.wait_event(drawn.copied)
            for batch in drawn.batches.values():
                for tensor in batch.tensors():
                    tensor.record_stream(stream)
        step = self._plan.pace.step_of_update(self.learner.updates, steps_stored)
        priorities = self.learner.update(drawn.batches, step, self._plan.importance_exponent(step))
        if self._plan.learner.prioritized:
            on_host = priorities.to("cpu", non_blocking=True)
            self._priorities.append(
                (drawn.keys, on_host, stream.record_event() if stream else None)
            )

    def hand_over_priorities(self) -> None:
        while self._priorities:
            keys, priorities, copied = self._priorities.popleft()
            if copied is not None:
                copied.synchronize()
            if not priorities.isfinite().all():
                raise NonFiniteError("the loss")
            self.sampler.update_priorities(keys, priorities.numpy())

    def weights_blob(self) -> bytes:
        return encode_weights(self.version, self.learner.acting_weights())

    def save(self) -> dict[str, Any]:
        return {
            "arrays": self.learner.state(),
            "updates": self.learner.updates,
            "weights_sha256": self.learner.weights_sha256(),
        }

    def restore(self, saved: bytes) -> None:
        self.learner.restore(safetensors.numpy.load(saved))
