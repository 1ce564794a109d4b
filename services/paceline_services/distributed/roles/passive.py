"""The roles that only answer calls: a shard, and the embedded store."""

from collections.abc import Callable
from typing import Any

from paceline_services.distributed.messages import Assignment
from paceline_services.distributed.roles.base import Role, Vitals
from paceline_services.weights.store import MemoryStore


class _Served(Role):
    _served: Any

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            with self.vitals.watch(f"{self.assignment.role}_serve"):
                return getattr(self._served, method)(*arguments)

        return timed


class ShardRole(_Served):
    def __init__(self, assignment: Assignment, vitals: Vitals) -> None:
        from paceline_services.checkpoints.shard_service import ShardService

        super().__init__(assignment, vitals)
        self._served = ShardService(assignment.plan, assignment.index, assignment.incarnation)

    def news(self) -> dict[str, Any]:
        for actor, incarnation in self.vitals.control.roster.items():
            self._served.retire(actor, incarnation)
        return {}


class StoreRole(_Served):
    def __init__(self, assignment: Assignment, vitals: Vitals) -> None:
        super().__init__(assignment, vitals)
        self._served = MemoryStore()
