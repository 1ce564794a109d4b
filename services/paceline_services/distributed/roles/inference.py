"""The inference server's loop: gather the actors' requests for a bounded time, and answer them."""

import queue
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

from paceline_learner.hardware.tuning import prepare_device
from paceline_services.acting.inference import Inference
from paceline_services.acting.remote_player import ActionReply, ActionRequest
from paceline_services.distributed.calls import CurrentStore
from paceline_services.distributed.messages import Assignment
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.planning.role_plans import ActingPlan
from paceline_services.store.interface import UnavailableError
from paceline_services.weights.blob import Version
from paceline_services.weights.channel import WeightsChannel

_IDLE_SECONDS = 0.25
_ACTIVE_SECONDS = 0.5  # An actor that has not asked for so long is not waited for.


class _Waiting(NamedTuple):
    request: ActionRequest
    version: Version  # The oldest weights that may answer it.
    reply: Future[ActionReply | None]


class InferenceRole(Role[ActingPlan]):
    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        config, share = self.plan.config.learner, self.plan.config.process_gpu_share
        device = prepare_device(config.device, assignment.threads, config.tf32, share)
        self._inference = Inference(self.plan, device)
        self._channel = WeightsChannel(CurrentStore(worker, worker.waits_for), assignment.run_token)
        self._queue: queue.SimpleQueue[_Waiting] = queue.SimpleQueue()
        self._asked_at: dict[int, float] = {}
        self._version: Version | None = None
        self._requests = 0

    def ask(self, request: ActionRequest, version: Version) -> ActionReply | None:
        """Answers an actor's request with that version of the weights, or returns None if it cannot
        be had now."""
        self._queue.put(waiting := _Waiting(request, version, Future()))
        return waiting.reply.result()

    def run(self) -> None:
        while True:
            self.worker.beat()
            if not (batch := self._gather()):
                continue
            replies: list[Any] = [None] * len(batch)
            if self._has_weights(max(waiting.version for waiting in batch)):
                with self.worker.watch("inference_forward"):
                    replies = self._inference.answer([waiting.request for waiting in batch])
                self._requests += len(batch)
            for waiting, reply in zip(batch, replies, strict=True):
                waiting.reply.set_result(reply)

    def _gather(self) -> list[_Waiting]:
        batch: list[_Waiting] = []
        with suppress(queue.Empty):
            batch.append(self._queue.get(timeout=_IDLE_SECONDS))
            now = time.monotonic()
            deadline = now + self.plan.config.actor.inference_wait_seconds
            self._asked_at = {
                a: at for a, at in self._asked_at.items() if now - at < _ACTIVE_SECONDS
            }
            while True:
                patience = (deadline - time.monotonic()) * (len(batch) < len(self._asked_at))
                batch.append(self._queue.get(timeout=max(patience, 0)))
        self._asked_at |= {waiting.request.actor: time.monotonic() for waiting in batch}
        return batch

    def _has_weights(self, wanted: Version) -> bool:
        if self._version is None or self._version < wanted:
            self._version = None
            with suppress(UnavailableError):
                self._version = self._channel.fetch_weights(self._inference.load)
        return self._version is not None

    def news(self) -> dict[str, Any]:
        passes = self._inference.passes
        return {"actors_per_pass": self._requests / passes if passes else None}
