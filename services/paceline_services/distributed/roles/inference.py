"""The inference server's loop: gather the actors' requests for a bounded time, and answer them."""

import time
from contextlib import suppress
from typing import Any

import ray

from paceline_learner.hardware.tuning import prepare_device
from paceline_services.acting.inference import Inference
from paceline_services.acting.remote_player import ActionRequest
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.distributed.roles.current_store import CurrentStore
from paceline_services.distributed.transport.direct import Call, Endpoint, Server
from paceline_services.distributed.transport.messages import Assignment
from paceline_services.planning.role_plans import ActingPlan
from paceline_services.store.interface import UnavailableError
from paceline_services.weights.blob import Version
from paceline_services.weights.channel import WeightsChannel

_IDLE_SECONDS = 0.25
_ACTIVE_SECONDS = 0.5  # An actor that has not asked for so long is not waited for.


class InferenceRole(Role[ActingPlan]):
    """Serves calls that bring an `ActionRequest`, and the oldest weights that may answer it.
    The answer is an `ActionReply`, or None if those weights cannot be had now."""

    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        config, share = self.plan.learner, self.plan.gpu_share
        device = prepare_device(config.device, assignment.threads, config.tf32, share)
        self._inference = Inference(self.plan, device)
        store = CurrentStore(worker, worker.waits_for)
        self._channel = WeightsChannel(store, assignment.run_token, histograms=worker.histograms)
        self._server = Server(ray.util.get_node_ip_address())
        self._asked_at: dict[int, float] = {}
        self._version: Version | None = None
        self._requests = 0

    def endpoint(self) -> Endpoint:
        return self._server.endpoint

    def run(self) -> None:
        while True:
            self.worker.beat()
            if not (batch := self._gather()):
                continue
            replies: list[Any] = [None] * len(batch)
            requests, versions = zip(*(call.arguments for call in batch), strict=True)
            if self._has_weights(max(versions)):
                with self.worker.watch("inference_forward"):
                    replies = self._inference.answer(requests)
                self._requests += len(batch)
            for call, reply in zip(batch, replies, strict=True):
                self._server.answer(call, reply)

    def _receive(self, timeout_seconds: float) -> list[Call]:
        """Returns the calls that ask for actions. Any other would fail them all, and is refused."""
        calls = []
        for call in self._server.receive(timeout_seconds):
            match call.arguments:
                case [ActionRequest(), Version()]:
                    calls.append(call)
                case _:
                    self._server.answer(call, None, "The call is no request for actions.")
        return calls

    def _gather(self) -> list[Call]:
        if not (batch := self._receive(_IDLE_SECONDS)):
            return batch
        now = time.monotonic()
        deadline = now + self.plan.actor.inference_wait_seconds
        self._asked_at = {a: at for a, at in self._asked_at.items() if now - at < _ACTIVE_SECONDS}
        while len(batch) < len(self._asked_at) and (patience := deadline - time.monotonic()) > 0:
            batch += self._receive(patience)
        self._asked_at |= {call.arguments[0].actor: time.monotonic() for call in batch}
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
