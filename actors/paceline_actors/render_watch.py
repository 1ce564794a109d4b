"""Ends a process whose renderer has stalled, with a message that names the cause.

A call that hangs in a graphics driver cannot be given up, so only a new process can go on.
"""

import math
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import count
from pathlib import Path
from typing import TypeVar

from paceline_actors import render_guard
from paceline_actors.render_guard import ANSWER_SECONDS, CALL, NOTE_VARIABLE, PATIENCE_VARIABLE
from paceline_actors.render_turns import render_turn
from paceline_base.errors import InputError, RunFailedError

_DEFAULT_PATIENCE_SECONDS = 20.0
_INTERRUPT = signal.SIGURG  # Programs ignore it by default, and hardly any use it.
_watches: "weakref.WeakValueDictionary[int, RenderWatch]" = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_watches.clear)
_last_words: list[Callable[[str], None]] = []
Result = TypeVar("Result")


def stall_patience_seconds() -> float:
    """Returns how long one call of the renderer may take."""
    given = os.environ.get(PATIENCE_VARIABLE) or _DEFAULT_PATIENCE_SECONDS
    with suppress(ValueError):
        if 0 < float(given) < math.inf:
            return float(given)
    raise InputError(f"{PATIENCE_VARIABLE}={given} should be a number of seconds above 0.")


@contextmanager
def before_a_stall_ends_the_process(record: Callable[[str], None]) -> Iterator[None]:
    """Within the block, `record` gets the message of such a stall, on another thread."""
    _last_words.append(record)
    try:
        yield
    finally:
        _last_words.remove(record)


def once_more_after_a_stall(run_child: Callable[[dict[str, str]], Result]) -> Result:
    """Runs a child process again if its renderer stalls, and raises if it stalls twice.

    `run_child` is given the environment variables that the child must have.
    """
    with tempfile.TemporaryDirectory() as folder:
        for note in (Path(folder, "first"), Path(folder, "second")):
            try:
                result = run_child(os.environ | {NOTE_VARIABLE: str(note)})
                if not note.exists():
                    return result
            except RunFailedError:
                if not note.exists():
                    raise
        raise RunFailedError(f"Rendering hung twice in a row. {note.read_text()}")


def _raise_stall(*_: object) -> None:
    if (watch := _watches.get(threading.get_ident())) and watch.stall:
        raise RunFailedError(watch.stall)


def _is_in_debugger(thread: int) -> bool:
    stack = traceback.walk_stack(sys._current_frames().get(thread))
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in stack)
    return any(name == "bdb" or "pydevd" in name for name in modules)


def _answer_guard(guard: "subprocess.Popen[str]", thread: int) -> None:
    assert guard.stdin is not None and guard.stdout is not None
    with guard, suppress(BrokenPipeError):
        for message in guard.stdout:
            print(file=guard.stdin, flush=True)
            if (watch := _watches.get(thread)) and not _is_in_debugger(thread):
                watch.end_stall(message.strip(), thread)
            del watch


def _stop_guard(guard: "subprocess.Popen[str]") -> None:
    guard.kill()
    guard.wait()


class RenderWatch:
    """Shows one thread's calls of the renderer to a guard process, for as long as it is in use."""

    def __init__(self) -> None:
        self.stall: str | None = None  # The message, while a stalled call is being interrupted.
        self._patience_seconds = stall_patience_seconds()
        self._numbers, self._activity = count(), ""
        self._has_returned = threading.Event()
        with tempfile.TemporaryFile() as file:
            file.truncate(CALL.size)
            self._call = mmap.mmap(file.fileno(), CALL.size)
            if sys.platform == "linux":  # The guard reads /proc.
                self._start_guard(file.fileno())

    @classmethod
    def of_thread(cls) -> "RenderWatch":
        if (watch := _watches.get(threading.get_ident())) is None:
            watch = _watches[threading.get_ident()] = cls()
        return watch

    def _start_guard(self, descriptor: int) -> None:
        guard = subprocess.Popen(
            [sys.executable, "-P", "-m", render_guard.__name__, str(os.getpid()), str(descriptor)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[descriptor],
            start_new_session=True,
            text=True,
        )
        weakref.finalize(self, _stop_guard, guard)
        arguments = (guard, threading.get_ident())
        threading.Thread(target=_answer_guard, args=arguments, daemon=True).start()
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(_INTERRUPT) == signal.SIG_DFL:
            signal.signal(_INTERRUPT, _raise_stall)

    def _show(self, activity: str) -> None:
        self._activity = activity
        number = next(self._numbers)
        self._call[:] = CALL.pack(number, self._patience_seconds, activity.encode())

    @contextmanager
    def during(self, activity: str) -> Iterator[None]:
        """Watches the block. `activity` completes the words "The renderer stalled while"."""
        outer = self._activity
        self._show(activity)
        try:
            yield
        finally:
            self._show(outer)
            if self.stall:
                self.stall = None
                self._has_returned.set()

    @contextmanager
    def first_frame(self) -> Iterator[None]:
        """Watches a block that makes a context, draws its first frame and reads that back.

        Processes take turns at it under EGL, where drivers are known to hang if they do not.
        """
        uses_egl = os.environ.get("MUJOCO_GL", "").lower() == "egl"
        with (
            render_turn(self._patience_seconds) if uses_egl else nullcontext(),
            self.during("making a context and its first frame"),
        ):
            yield

    def end_stall(self, message: str, thread: int) -> None:
        """Makes the stalled call raise if a signal can interrupt it, and else ends the process."""
        self._has_returned.clear()
        self.stall = message
        if thread == threading.main_thread().ident:  # Python handles signals on no other.
            signal.pthread_kill(thread, _INTERRUPT)
        if self._has_returned.wait(ANSWER_SECONDS) or not self._activity:
            return
        with ExitStack() as ending:
            ending.callback(os._exit, 1)
            os.write(2, f"{message}\n".encode())
            for record in _last_words:
                record(message)
