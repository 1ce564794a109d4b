"""A process that plays many of the crowd's actors in turn. A thread for each actor would cost more
than all that is measured."""

import threading
import time
from contextlib import suppress
from functools import cache
from typing import ClassVar

import paceline_services.acting.player  # noqa: F401 - before hundreds of threads would import it
from paceline_services.distributed.roles import actor
from paceline_services.distributed.starting import host
from paceline_services.distributed.transport.messages import Assignment, Control, WorkerReport
from paceline_services.store.interface import NOTIFICATION_WAIT_SECONDS, UnavailableError
from paceline_services.system import machine


class _TurnTaker(actor.ActorRole):
    """An actor that reports and reads its allowance as often as an idle one does, but never waits
    to be notified."""

    everyone: ClassVar[list["_TurnTaker"]] = []

    def run(self) -> None:
        self.everyone.append(self)

    def take_turn(self) -> None:
        self._use_allowance()  # It delivers whatever found its shard down.
        self._sync()
        if self._reason_to_wait() is None:
            self._use_allowance()
            self._sync()
        self._stopped = self._is_dismissed()


def _sleep_until(moment: float) -> None:
    time.sleep(max(moment - time.monotonic(), 0))


def _give_turns() -> None:
    while True:
        started = time.monotonic()
        ready = [taker for taker in _TurnTaker.everyone if taker.worker.control.actors_wanted]
        for number, taker in enumerate(ready):
            _sleep_until(started + NOTIFICATION_WAIT_SECONDS * number / len(ready))
            with suppress(UnavailableError):
                taker.take_turn()
        _sleep_until(started + NOTIFICATION_WAIT_SECONDS)


class Crowd:
    def __init__(self) -> None:
        machine.versions, host.own_usage = cache(machine.versions), cache(host.own_usage)
        actor.ActorRole = _TurnTaker  # type: ignore[misc]
        self._hosts: dict[int, host.Host] = {}
        threading.Thread(target=_give_turns, daemon=True).start()

    def add(self, assignment: Assignment) -> None:
        self._hosts[assignment.index] = host.Host(assignment)

    def poll(self, index: int, control: Control | None) -> WorkerReport:
        return self._hosts[index].poll(control)
