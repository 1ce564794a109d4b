"""The roles that only answer calls: a shard, and the embedded store."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import ray

from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.distributed.transport.direct import Endpoint, Server
from paceline_services.distributed.transport.messages import Assignment
from paceline_services.store.interface import MemoryStore

_IDLE_SECONDS = 0.25


class _Served(Role):
    _served: Any
    _guard: AbstractContextManager[Any] = nullcontext()

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            with self._guard, self.worker.watch(f"{self.assignment.role}_serve"):
                return getattr(self._served, method)(*arguments)

        return timed


class ShardRole(_Served):
    """Serves a shard: direct calls in its loop, and saves and restores on Ray's thread."""

    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        from paceline_services.checkpoints.shard_service import ShardService

        super().__init__(assignment, worker)
        self._served = ShardService(assignment.plan, assignment.index, assignment.incarnation)
        self._guard = threading.Lock()
        self._server = Server(ray.util.get_node_ip_address())

    def endpoint(self) -> Endpoint:
        return self._server.endpoint

    def run(self) -> None:
        server, worker = self._server, self.worker
        while True:
            worker.beat()
            if calls := server.receive(_IDLE_SECONDS):
                with self._guard, worker.watch("shard_serve"):
                    for call in calls:
                        server.answer_from(call, self._served)

    def news(self) -> dict[str, Any]:
        with self._guard:
            for actor, incarnation in self.worker.control.roster.items():
                self._served.retire(actor, incarnation)
        return {}


class StoreRole(_Served):
    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        self._served = MemoryStore()
