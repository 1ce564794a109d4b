"""A small process that notices when one call of its parent's renderer never returns.

No thread of the parent could do that, since MuJoCo keeps Python's lock while it makes a context.
The guard sends a message on its output. If the parent cannot even answer that, the guard kills it.
Usage: python -m paceline_actors.render_guard PARENT_PID DESCRIPTOR_OF_THE_CALL
"""

import mmap
import os
import select
import signal
import struct
import sys
from pathlib import Path

from paceline_base.core_waits import core_waits_by_thread, longest_core_wait_since

PATIENCE_VARIABLE = "PACELINE_RENDER_STALL_SECONDS"
NOTE_VARIABLE = "PACELINE_RENDER_STALL_NOTE"  # A file in which a stall's message is left.
ANSWER_SECONDS = 2.0
# The call under way: its number, the seconds that it may take, and what it does, if anything.
CALL = struct.Struct("<Qd64p")
_LOOK_SECONDS = 0.25


def _stall_message(activity: str, seconds: float) -> str:
    backend = os.environ.get("MUJOCO_GL", "").lower()
    advice = (
        "Try MUJOCO_GL=egl."
        if backend == "osmesa"
        else "Some GPU drivers hang when several processes render on one GPU. Set the environment "
        "variable MUJOCO_GL=osmesa to render on the CPU, or use fewer actors with more actor.envs."
    )
    return (
        f"The renderer ({backend}) stalled for {seconds:g} s while {activity}. {advice} "
        f"If one frame really takes so long, raise {PATIENCE_VARIABLE}."
    )


class _Guard:
    def __init__(self, pid: int, descriptor: int) -> None:
        self._pid = pid
        self._call = mmap.mmap(descriptor, CALL.size)

    def run(self) -> None:
        while True:
            call = self._call[:]
            self._is_answered_within(_LOOK_SECONDS)
            _, patience_seconds, activity = CALL.unpack(call)
            if activity and self._outlasts(call, patience_seconds):
                self._report(_stall_message(activity.decode(), patience_seconds))

    def _is_answered_within(self, seconds: float) -> bool:
        """Waits for the parent's answer. The guard exits here once the parent has gone."""
        has_input = bool(select.select([0], [], [], seconds)[0])
        if (has_input and not os.read(0, 1)) or os.getppid() != self._pid:
            sys.exit()
        return has_input

    def _outlasts(self, call: bytes, patience_seconds: float) -> bool:
        """Waits for the call to end, and returns whether it ran out of time first.

        Time in which the parent could not run does not count: when it was stopped, when it had no
        core, and when it read pages from a disk. CPU time counts, since a driver may spin.
        """
        if self._call[:] != call:
            return False
        waits, page_reads, seconds = core_waits_by_thread(self._pid), "", 0.0
        while seconds - longest_core_wait_since(waits, self._pid) < patience_seconds:
            self._is_answered_within(_LOOK_SECONDS)
            if self._call[:] != call:
                return False
            status = Path(f"/proc/{self._pid}/stat").read_text().rpartition(")")[2].split()
            # Looks are counted, and no clock is read, since the guard may have been stopped too.
            if status[0] not in "Tt" and status[9] == page_reads:
                seconds += _LOOK_SECONDS
            page_reads = status[9]
        return True

    def _report(self, message: str) -> None:
        if note := os.environ.get(NOTE_VARIABLE):
            Path(note).write_text(message)
        print(message, flush=True)
        looks = range(round(ANSWER_SECONDS / _LOOK_SECONDS))
        if not any(self._is_answered_within(_LOOK_SECONDS) for _ in looks):
            print(message, file=sys.stderr, flush=True)
            os.kill(self._pid, signal.SIGKILL)


if __name__ == "__main__":
    _Guard(*map(int, sys.argv[1:])).run()
