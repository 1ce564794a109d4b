"""Asks a shared cluster for the CPUs and memory that workers use.

A reservation is a placement group, apart from its worker. So one that is not granted yet is demand
that the autoscaler sees, while the worker shares a core somewhere and the run goes on.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass

from ray.util.placement_group import (
    PlacementGroup,
    placement_group,
    placement_group_table,
    remove_placement_group,
)

Key = tuple[str, int]  # A role and an index.
_VERDICT_SECONDS = 10.0  # Ray takes a few milliseconds, unless its machine is very busy.
_REFUSALS = ("NO_RESOURCES", "INFEASIBLE")
_STAYS_FULL_SECONDS = 0.5
_MOST_LOOKS = 32


@dataclass
class _Reservation:
    group: PlacementGroup
    cores: float
    node: str | None = None


class Reservations:
    def __init__(self, is_usable: Callable[[str | None], bool]) -> None:
        """`is_usable` says whether a worker can be started on a node."""
        self._is_usable = is_usable
        self._held: dict[Key, _Reservation] = {}
        self._refused_at = float("-inf")

    def reserve(self, key: Key, resources: dict[str, float], preferred_node: str) -> None:
        if key in self._held or not (wanted := {k: v for k, v in resources.items() if v}):
            return
        group = placement_group([wanted], "STRICT_PACK", _soft_target_node_id=preferred_node)
        self._held[key] = reservation = _Reservation(group, wanted.get("CPU", 0))
        if key[0] == "actor" and time.monotonic() - self._refused_at < _STAYS_FULL_SECONDS:
            return
        deadline = time.monotonic() + _VERDICT_SECONDS
        while self._look(reservation) not in _REFUSALS and time.monotonic() < deadline:
            if reservation.node is not None:
                return
            time.sleep(0.005)
        if key[0] == "actor":
            self._refused_at = time.monotonic()

    @property
    def granted_cores(self) -> float:
        return sum(held.cores for held in self._held.values() if self._is_usable(held.node))

    def node_of(self, key: Key) -> str | None:
        reservation = self._held.get(key)
        return reservation.node if reservation and self._is_usable(reservation.node) else None

    def refresh(self) -> None:
        """Ray grants them oldest first, and moves those of a lost node by itself."""
        unplaced = (r for r in self._held.values() if not self._is_usable(r.node))
        refused = 0
        for reservation in unplaced:
            self._look(reservation)
            if (refused := refused + (reservation.node is None)) == _MOST_LOOKS:
                break

    def _look(self, reservation: _Reservation) -> str:
        """Notes its node, if it has one. Returns how far Ray's scheduler has got with it."""
        entry = placement_group_table(reservation.group)
        reservation.node = entry["bundles_to_node_id"][0] if entry["state"] == "CREATED" else None
        return entry["stats"]["scheduling_state"]

    def keep_only(self, keys: set[Key]) -> None:
        for key in [key for key in self._held if key not in keys]:
            self.release(key)

    def release(self, key: Key) -> None:
        if key in self._held:
            remove_placement_group(self._held.pop(key).group)
