"""The learner, fed from replay. `draw` and `update` may run on two threads."""

from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
import torch

from learner.device_batch import DeviceBatch
from learner.learner import Learner, NonFiniteError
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
        self._device = prepare_device(config.learner.device, threads)
        self._copy_stream = torch.cuda.Stream() if self._device.type == "cuda" else None
        self._priorities: deque[tuple[np.ndarray, torch.Tensor, Any]] = deque()
        seed = whole_seeds(plan.seed("learner"), 1)[0]
        self.learner = Learner(plan.learner, spec, self._device, seed)
        self.sampler = Sampler(
            spec, config.replay.shards, exchange, plan.seed("sampler", incarnation)
        )

    @property
    def version(self) -> Version:
        return Version(self._incarnation, self.learner.updates)

    @property
    def gpu_memory_bytes(self) -> int:
        return torch.cuda.memory_reserved() if self._device.type == "cuda" else 0

    def draw(self, updates: int) -> Drawn | None:
        """The batches of the update that follows `updates`, or None if replay has none yet."""
        self.hand_over_priorities()
        requests = self._plan.learner.requests(updates)
        batches = self.sampler.sample(list(requests.values()))
        if batches is None:
            return None
        with torch.cuda.stream(self._copy_stream):
            moved = [DeviceBatch.transfer(batch, self._device) for batch in batches]
        copied = self._copy_stream.record_event() if self._copy_stream else None
        return Drawn(dict(zip(requests, moved, strict=True)), batches[0].keys, copied)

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
