"""The learner on its device and its schedules. It takes batches from any source."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import safetensors.numpy
import torch

from learner import ranks
from learner.hardware.pinned import Event
from learner.hardware.snapshots import WeightsCopy
from learner.hardware.tuning import prepare_device
from learner.learner import Learner
from services.learning.batch_source import Drawn, Outcome
from services.learning.simulated_device import SimulatedDevice
from services.planning.plan import RunPlan
from services.planning.seeds import whole_seeds
from services.weights.blob import Version, encode_weights

# Enough to keep a GPU busy while the host is away, and few enough that pacing counts real updates.
_MOST_IN_FLIGHT = 12


@dataclass
class ActingWeights:
    version: Version
    copy: WeightsCopy

    @cached_property
    def blob(self) -> bytes:
        """It waits for the device, so ask from a thread that makes no updates."""
        return encode_weights(self.version, self.copy.arrays())


class Updater:
    def __init__(
        self,
        plan: RunPlan,
        incarnation: int,
        threads: int,
        on_episode: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_episode` is called as the agent goes through whole episodes of its data."""
        config = plan.config.learner
        self._plan = plan
        self._incarnation = incarnation
        self.device = prepare_device(config.device, threads, config.tf32)
        self._in_flight: deque[Event] = deque()
        seconds = config.simulated_update_seconds
        self._simulated = SimulatedDevice(seconds / config.count) if seconds else None
        seed = whole_seeds(plan.seed("learner"), 1)[0]
        self.learner = Learner(plan.learner, plan.facts.spec, self.device, seed, plan.pretrained)
        if plan.data is not None:
            self.learner.agent.use_data(plan.data.demonstrations(on_episode))
        if plan.initial_weights is not None:
            self.learner.start_from(plan.initial_weights)
        self._part_from_peers()

    def _part_from_peers(self) -> None:
        """All ranks make the same networks, and then each must draw its own shifts and noise."""
        if rank := ranks.group.rank:
            stream = self._plan.seed("learner", self._incarnation, rank)
            torch.manual_seed(whole_seeds(stream, 1)[0])

    @property
    def gpu_memory_bytes(self) -> int:
        return torch.cuda.memory_reserved(self.device) if self.device.type == "cuda" else 0

    def update(self, drawn: Drawn, steps_stored: int) -> Outcome:
        stream = torch.cuda.current_stream(self.device) if drawn.copied is not None else None
        if stream is not None and drawn.copied is not None:
            stream.wait_event(drawn.copied)
            for batch in drawn.batches.values():
                for tensor in batch.tensors():
                    tensor.record_stream(stream)
        if self.learner.peers is not None and self._plan.pace.updates_per_step is None:
            steps_stored = int(ranks.of_first(torch.tensor(steps_stored)))
        step = self._plan.pace.step_of_update(self.learner.updates, steps_stored)
        priorities = self.learner.update(drawn.batches, step, self._plan.importance_exponent(step))
        on_host = None
        if self._plan.learner.prioritized:
            on_host = priorities.to("cpu", non_blocking=True)
        done: Event | None = stream.record_event() if stream else None
        if self._simulated is not None:
            done = self._simulated.queue_update()
            if self.learner.peers is not None:  # As in a real update, nothing overlaps it.
                done.synchronize()
                self.learner.peers.exchange_stand_ins()
        if done is not None:
            self._in_flight.append(done)
            if len(self._in_flight) >= _MOST_IN_FLIGHT:  # Waking once for several costs less.
                self._wait_until_in_flight(_MOST_IN_FLIGHT // 2)
        return Outcome(drawn.keys, on_host, done)

    def _wait_until_in_flight(self, count: int) -> None:
        finished = [self._in_flight.popleft() for _ in range(len(self._in_flight) - count)]
        if finished:
            finished[-1].synchronize()

    def acting_weights(self) -> ActingWeights:
        version = Version(self._incarnation, self.learner.updates)
        return ActingWeights(version, self.learner.copy_acting_weights())

    def save(self) -> dict[str, Any]:
        self._wait_until_in_flight(0)
        return {
            "arrays": self.learner.state(),
            "updates": self.learner.updates,
            "weights_sha256": self.learner.weights_sha256(),
        }

    def restore(self, saved: bytes) -> None:
        self.learner.restore(safetensors.numpy.load(saved))
        self._part_from_peers()
