"""Stands in for a GPU, whose updates run one after another while the host queues the next."""

import time
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from paceline_learner.acceleration import Batches, GraphedStep, Step
from paceline_learner.agents.base import AgentStep
from paceline_learner.data_parallel import average_in_place
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.frame_cache import FrameCache
from paceline_learner.learner import Learner
from paceline_replay.batch import Batch
from paceline_services.learning.batch_source import BatchSource, Drawn
from paceline_services.learning.updater import Updater


@dataclass(frozen=True)
class SimulatedEvent:
    """Stands in for a CUDA event, and completes at a given time."""

    due_at: float

    def query(self) -> bool:
        return time.monotonic() >= self.due_at

    def synchronize(self) -> None:
        if (seconds := self.due_at - time.monotonic()) > 0:
            time.sleep(seconds)

    def elapsed_time(self, later: "SimulatedEvent") -> float:
        """Returns the milliseconds from this event to the later one."""
        return 1000 * (later.due_at - self.due_at)


class SimulatedLearner(Learner):
    """Does the host's whole share of a captured update, and replays a graph that has no kernels."""

    def accelerate(self, eager: Step, batches: Batches) -> tuple[Step, str]:
        result = AgentStep({}, torch.ones(len(batches[0].lengths)))
        return GraphedStep(eager, batches, lambda _: (lambda: None, result)), "simulated"

    def start_statistics(self, batch: DeviceBatch) -> None:
        """Takes no statistics, since a simulated update's observations are empty."""

    def measure_features(self, states: Observations) -> None:
        """Measures nothing, since a simulated update's batches have no pixels."""


class SimulatedUpdater(Updater):
    """Queues a sleep where a GPU would run an update's kernels."""

    _learner_class = SimulatedLearner
    _free_at = 0.0  # When the last queued update ends.

    def _record_event(self, timed: bool = False) -> SimulatedEvent:
        return SimulatedEvent(max(self._free_at, time.monotonic()))

    def _queue_update(self, drawn: Drawn, step: int) -> AgentStep:
        result, config = super()._queue_update(drawn, step), self._plan.learner_config
        seconds = (config.simulated_update_seconds or 0) / config.count
        # Time in which it had nothing to do is lost, as a GPU's is.
        self._free_at = self._record_event().due_at + seconds
        if self.learner.peers is not None:  # The exchange of gradients is real.
            self._record_event().synchronize()
            for gradients in self._gradients_by_optimizer:
                average_in_place(gradients)
        return result

    @cached_property
    def _gradients_by_optimizer(self) -> list[list[torch.Tensor]]:
        return [
            [torch.zeros_like(p) for group in optimizer.param_groups for p in group["params"]]
            for optimizer in self.learner.optimizers.values()
        ]


class _CacheWithoutGather(FrameCache):
    def _observations(
        self, batch: Batch, stacks: np.ndarray, parts: int
    ) -> list[list[Observations]]:
        """Returns tensors of no size, which cost the host what real ones do."""
        groups, rows, _ = stacks.shape
        return [[torch.empty((rows // parts, 0), dtype=torch.uint8)] * parts] * groups


class SimulatedBatchSource(BatchSource):
    """Gathers no frames, since the sleep stands for all of the device's work."""

    _cache_class = _CacheWithoutGather
