"""The roles that only answer calls: a shard, and the embedded store."""

from collections.abc import Callable
from typing import Any

from paceline_services.distributed.messages import Assignment
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.store.interface import MemoryStore


class _Served(Role):
    _served: Any

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            with self.worker.watch(f"{self.assignment.role}_serve"):
                return getattr(self._served, method)(*arguments)

        return timed


class ShardRole(_Served):
    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        from paceline_services.checkpoints.shard_service import ShardService

        super().__init__(assignment, worker)
        self._served = ShardService(assignment.plan, assignment.index, assignment.incarnation)

    def news(self) -> dict[str, Any]:
        for actor, incarnation in self.worker.control.roster.items():
            self._served.retire(actor, incarnation)
        return {}


class StoreRole(_Served):
    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        self._served = MemoryStore()
