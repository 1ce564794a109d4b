"""The learner on its device and its schedules. It takes batches from any source."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean
from typing import Any

import safetensors.numpy
import torch

from paceline_learner import ranks
from paceline_learner.agents.base import AgentStep
from paceline_learner.hardware.compiler_cache import graphs_compiled_anew
from paceline_learner.hardware.pinned import Event
from paceline_learner.hardware.readback import record_event, start_copy_to_host
from paceline_learner.hardware.snapshots import WeightsCopy
from paceline_learner.hardware.tuning import prepare_device
from paceline_learner.learner import Learner
from paceline_replay.columns import PRIORITY
from paceline_services.learning.batch_source import Drawn, WriteBack
from paceline_services.learning.device_timer import DeviceTimer
from paceline_services.learning.gpu_load import gpu_busy
from paceline_services.planning.role_plans import LearningPlan
from paceline_services.planning.seeds import whole_seeds
from paceline_services.weights.blob import Version, encode_weights

_MOST_UNREPORTED_LAGS = 10_000


@dataclass
class ActingWeights:
    version: Version
    copy: WeightsCopy

    @cached_property
    def blob(self) -> bytes:
        """The encoded weights. Encoding waits for the device, so ask from a thread that makes no
        updates."""
        return encode_weights(self.version, self.copy.arrays())


class Updater:
    """Makes the learner's updates, and keeps a few of them queued on a GPU."""

    _learner_class = Learner

    def __init__(
        self,
        plan: LearningPlan,
        incarnation: int,
        threads: int,
        on_episode: Callable[[], None] = lambda: None,
    ) -> None:
        """`on_episode` is called as the agent goes through whole episodes of its data."""
        config = plan.learner_config
        self._plan = plan
        self._incarnation = incarnation
        self.device = prepare_device(config.device, threads, config.tf32, plan.gpu_share)
        if plan.gpu_budget:  # On a cluster, the driver may have seen no such GPU.
            plan.gpu_budget.require_fit(torch.cuda.get_device_properties(self.device).total_memory)
        self._stream = torch.cuda.current_stream(self.device) if config.on_cuda else None
        self._awaited_copy: torch.cuda.Event | None = None
        # Each batch is kept until its update has run, or the stream that made it could reuse it.
        self._in_flight: deque[tuple[Event, Drawn]] = deque()
        timed_event = partial(self._record_event, timed=True)
        self._timer = DeviceTimer(timed_event) if config.is_gpu_paced else None
        seed = whole_seeds(plan.seed("learner"), 1)[0]
        self.learner = self._learner_class(
            plan.learner, plan.spec, self.device, seed, plan.pretrained
        )
        if plan.data is not None:
            self.learner.agent.use_data(plan.data.demonstrations(on_episode))
        if plan.initial_weights is not None:
            self.learner.start_from(plan.initial_weights)
        self._part_from_peers()
        # Of each update since the last `request_metrics`, which only the first learner calls.
        self._priority_lags: deque[int] = deque(maxlen=_MOST_UNREPORTED_LAGS)
        self._requested_metrics: deque[tuple[Future[dict[str, float]], dict[str, float]]] = deque()

    def _part_from_peers(self) -> None:
        """All ranks make the same networks, and then each must draw its own shifts and noise."""
        if rank := ranks.group.rank:
            stream = self._plan.seed("learner", self._incarnation, rank)
            torch.manual_seed(whole_seeds(stream, 1)[0])

    @property
    def gpu_memory_bytes(self) -> int:
        return torch.cuda.memory_reserved(self.device) if self.device.type == "cuda" else 0

    @property
    def gpu_busy(self) -> float | None:
        return gpu_busy(self.device)

    @property
    def device_seconds(self) -> float:
        """What an update takes of a GPU's time. It is 0 on a CPU, where the host makes updates."""
        return self._timer.update_seconds if self._timer else 0.0

    def _record_event(self, timed: bool = False) -> Event | None:
        """Returns an event that is done once the work queued so far is, or None on a CPU."""
        return None if self._stream is None else record_event(self._stream, timed)

    def _queue_update(self, drawn: Drawn, step: int) -> AgentStep:
        return self.learner.update(drawn.batches, step, self._plan.importance_exponent(step))

    def update(self, drawn: Drawn, steps_stored: int) -> WriteBack:
        stream = self._stream
        if stream is not None and drawn.copied not in (None, self._awaited_copy):
            stream.wait_event(drawn.copied)  # The batches of one draw share it.
            self._awaited_copy = drawn.copied
        if self.learner.peers is not None and self._plan.pace.updates_per_step is None:
            steps_stored = int(ranks.of_first(torch.tensor(steps_stored)))
        step = self._plan.pace.step_of_update(self.learner.updates, steps_stored)
        if self._timer is not None:
            self._timer.before_update()
        result = self._queue_update(drawn, step)
        written = dict(result.columns)
        if self._plan.learner.prioritized:
            written[PRIORITY] = result.priorities
            self._priority_lags.append(drawn.priority_lag_updates)
        on_host = start_copy_to_host(written)
        done = self._record_event()
        if self._timer is not None:
            self._timer.after_update()
        if done is not None:
            self._in_flight.append((done, drawn))
            if len(self._in_flight) >= drawn.most_in_flight:  # Waking once for several is cheaper.
                self._wait_until_in_flight(drawn.most_in_flight // 2)
        return WriteBack(drawn.keys, on_host, done)

    def _wait_until_in_flight(self, count: int) -> None:
        finished = [self._in_flight.popleft() for _ in range(len(self._in_flight) - count)]
        if finished:
            finished[-1][0].synchronize()

    def request_metrics(self) -> Future[dict[str, float]]:
        """Starts bringing the means since the last call to the host, for `arrived_metrics`."""
        lags = {"priority_lag_updates": fmean(self._priority_lags)} if self._priority_lags else {}
        self._priority_lags.clear()
        self._requested_metrics.append((means := self.learner.request_metrics(), lags))
        return means

    def arrived_metrics(self, waits: bool = False) -> list[dict[str, float]]:
        """Returns the requested metrics that are on the host, or with `waits` all of them."""
        requested, arrived = self._requested_metrics, []
        while requested and (waits or requested[0][0].done()):
            means, lags = requested.popleft()
            arrived.append(means.result() | lags)
        return arrived

    def describe_first_update(self) -> dict[str, Any]:
        """Returns how updates run, and what the first one cost, for the run's status."""
        path, seconds = self.learner.update_path, self.learner.first_update_seconds
        described = {"update_path": path, "first_update_seconds": seconds and round(seconds, 2)}
        if path and "compiled" in path:
            described["compiler_cache"] = "cold" if graphs_compiled_anew() else "warm"
        return described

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
