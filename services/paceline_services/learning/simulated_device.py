"""Stands in for a GPU, whose updates run one after another while the host queues the next."""

import time
from dataclasses import dataclass

import torch

from paceline_learner.acceleration import Batches, GraphedStep, Step
from paceline_learner.agents.base import AgentStep
from paceline_learner.device_batch import Observations
from paceline_learner.learner import Learner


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


class SimulatedDevice:
    def __init__(self, update_seconds: float) -> None:
        self._update_seconds = update_seconds
        self._free_at = 0.0

    def record_event(self) -> SimulatedEvent:
        """Returns an event that is done once the updates queued so far are."""
        return SimulatedEvent(max(self._free_at, time.monotonic()))

    def queue_update(self) -> SimulatedEvent:
        """Time in which it had nothing to do is lost, as a GPU's is."""
        self._free_at = self.record_event().due_at + self._update_seconds
        return SimulatedEvent(self._free_at)


class SimulatedLearner(Learner):
    """Does the host's whole share of a captured update, and replays a graph that has no kernels."""

    def accelerate(self, eager: Step, batches: Batches) -> tuple[Step, str]:
        result = AgentStep({}, torch.ones(len(batches[0].lengths)))
        return GraphedStep(eager, batches, lambda _: (lambda: None, result)), "simulated"

    def measure_features(self, states: Observations) -> None:
        """Measures nothing, since a simulated update's batches have no pixels."""
