"""Processes take turns at their first frame, and a renderer that stalls ends its process."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psutil
import pytest
from runs import wait_until

from paceline_actors import render_guard
from paceline_actors.gl import probe_gl
from paceline_actors.render_guard import ANSWER_SECONDS, PATIENCE_VARIABLE
from paceline_actors.render_turns import render_turn
from paceline_actors.render_watch import RenderWatch, stall_patience_seconds
from paceline_base.errors import InputError, RunFailedError

FOR_EVER = 10**6


@pytest.fixture(autouse=True)
def _own_turns(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("MUJOCO_GL", "egl")


@contextmanager
def rendering_child(body, patience_seconds=0.5):
    """Starts a process that runs `body` as its first frame, and waits until it has begun to."""
    program = f"""
        import ctypes, sys, time
        from paceline_actors.render_watch import RenderWatch
        def deadlock(library, mutex=ctypes.create_string_buffer(64)):
            library.pthread_mutex_lock(mutex), library.pthread_mutex_lock(mutex)
        with RenderWatch.of_thread().first_frame():
            print(flush=True)
            {body}
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    variables = os.environ | {PATIENCE_VARIABLE: str(patience_seconds)}
    command = [sys.executable, "-c", textwrap.dedent(program)]
    with subprocess.Popen(command, env=variables, text=True, **pipes) as child:
        try:
            child.stdout.readline()
            yield child
        finally:
            child.kill()


def test_by_default_a_stall_ends_its_process_within_30_seconds(monkeypatch):
    assert stall_patience_seconds() + 2 * ANSWER_SECONDS < 30
    for bad in ("soon", "0", "nan"):
        monkeypatch.setenv(PATIENCE_VARIABLE, bad)
        with pytest.raises(InputError, match=PATIENCE_VARIABLE):
            stall_patience_seconds()


@pytest.mark.parametrize(
    ("hang", "code"),
    [
        ("while True: pass", 1),
        ("deadlock(ctypes.CDLL(None))", 1),
        ("deadlock(ctypes.PyDLL(None))", -signal.SIGKILL),  # It keeps Python's lock.
    ],
)
def test_a_stall_ends_its_process_with_the_cause_and_passes_the_turn_on(hang, code):
    with rendering_child(hang) as child, render_turn(FOR_EVER):
        message = child.stderr.read()  # It ends once the guard has gone too.
        assert child.wait() == code
    assert "stalled for 0.5 s while making a context" in message and "MUJOCO_GL=osmesa" in message


@pytest.mark.parametrize("stops_the_guard", [False, True])
def test_time_in_which_a_process_is_stopped_is_no_stall(stops_the_guard):
    with rendering_child("input()", patience_seconds=1) as child:
        process = psutil.Process(child.pid)
        stopped = [process, *process.children() * stops_the_guard]
        for each in stopped:
            each.suspend()
        time.sleep(2)
        child.stdin.write("\n"), child.stdin.flush()
        for each in reversed(stopped):
            each.resume()
        assert (child.wait(), child.stderr.read()) == (0, "")


def test_time_without_a_core_is_no_stall(monkeypatch, tmp_path):
    looks = []
    (tmp_path / "call").write_bytes(call := render_guard.CALL.pack(1, 20, b"drawing"))
    with open(tmp_path / "call", "r+b") as file:
        guard = render_guard._Guard(os.getpid(), file.fileno())
    monkeypatch.setattr(guard, "_is_answered_within", looks.append)
    monkeypatch.setattr(render_guard, "longest_core_wait_since", lambda *_: 0.9 * sum(looks))
    assert guard._outlasts(call, 20)
    assert sum(looks) >= 200  # It has had a tenth of a core.


def test_many_calls_that_each_return_and_a_debugger_are_no_stall():
    calls = "[RenderWatch.of_thread()._show('drawing') or time.sleep(0.01) for _ in range(100)]"
    with rendering_child(f"{calls}; breakpoint()") as child:
        child.stdout.read(1)
        time.sleep(1.5)
        assert (child.communicate("continue\n")[1], child.returncode) == ("", 0)


def test_turns_never_overlap_however_long_the_queue():
    inside, most = set(), []

    def take_turn(number):
        with render_turn(patience_seconds=1):
            inside.add(number)
            time.sleep(0.05)
            most.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(30) as threads:
        list(threads.map(take_turn, range(30)))
    assert most == [1] * 30


def test_a_holder_that_never_ends_loses_its_turn_once_and_for_all():
    with rendering_child("input()", patience_seconds=FOR_EVER) as holder:
        for patience_seconds in (0.1, FOR_EVER):
            with render_turn(patience_seconds):
                assert holder.poll() is None


def test_a_camera_makes_its_context_and_reads_its_first_frame_in_one_turn():
    program = """
        import os
        from contextlib import contextmanager
        from paceline_actors import render_watch
        from paceline_actors.gl import prepare_gl
        prepare_gl()
        from paceline_actors.envs.canvas import Canvas
        from stalling_env import Stalling

        @contextmanager
        def turn(_):
            print(Canvas.of_thread())
            yield
            print(Canvas.of_thread().read_backs)

        render_watch.render_turn = turn
        for env in [Stalling(os.environ["TMPDIR"]) for _ in range(2)]:
            env.close()
    """
    output = subprocess.check_output([sys.executable, "-c", textwrap.dedent(program)], text=True)
    assert output.split() == ["None", "1"]


def test_a_guard_ends_with_its_last_user():
    before = set(psutil.Process().children())

    def count_guards():
        watches = [RenderWatch.of_thread(), RenderWatch.of_thread()]
        return len(watches), len(set(psutil.Process().children()) - before)

    threads = threading.active_count()
    with ThreadPoolExecutor(1) as thread:
        assert thread.submit(count_guards).result() == (2, 1)
    assert set(psutil.Process().children()) <= before
    wait_until(lambda: threading.active_count() <= threads, "the guard's listener to end")


def test_a_trial_of_egl_that_hangs_twice_is_named_and_not_passed_over(monkeypatch, tmp_path):
    trial = f"""
        import time
        from paceline_actors.render_watch import RenderWatch
        print("tried", file=open({str(tmp_path / "tries")!r}, "a"), flush=True)
        with RenderWatch.of_thread().first_frame():
            time.sleep({FOR_EVER})
    """
    monkeypatch.setattr("paceline_actors.gl._TRIAL", textwrap.dedent(trial))
    monkeypatch.setenv(PATIENCE_VARIABLE, "0.25")
    monkeypatch.delenv("MUJOCO_GL")
    with pytest.raises(RunFailedError, match=r"hung twice.*MUJOCO_GL=osmesa"):
        probe_gl.__wrapped__()
    assert (tmp_path / "tries").read_text().split() == ["tried"] * 2
