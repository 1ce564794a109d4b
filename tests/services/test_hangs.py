"""A run that cannot go on says what it waits for, and never exits with 0."""

import os
import signal
import time

import pytest
from runs import TOY, summary, train, wait_until
from scene import Scene

import paceline
from paceline.runs.launching import Watcher
from paceline_services.distributed.supervising.awake_clock import AwakeClock

pytestmark = pytest.mark.usefixtures("no_pictures")
FAULTY = "gym:toy_envs:Faulty-v0"
SERIAL = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}


@pytest.mark.parametrize("after", [0, 40])  # While it is probed, and in the run.
def test_an_environment_that_calls_exit_fails_a_serial_run(after, tmp_path):
    options = {"env.kwargs": {"fault": "sys.exit", "after": after}}
    with pytest.raises(paceline.RunFailedError, match="SystemExit"):
        paceline.train(FAULTY, out=tmp_path, **SERIAL, **options)


def test_sigterm_ends_a_serial_run_whose_environment_hangs(tmp_path, monkeypatch, caplog):
    def term_once_it_is_named(record):
        if "for a step of the environment" in record.getMessage():
            os.kill(os.getpid(), signal.SIGTERM)
        return True

    monkeypatch.setattr("paceline_services.runners.hang_watch._PATIENCE_AFTER_STOP_SECONDS", 0.1)
    monkeypatch.setattr("paceline_services.runners.hang_watch.log.filters", [term_once_it_is_named])
    options = {"env.kwargs": {"fault": "hang", "after": 40}, "recovery.report_wait_seconds": 2}
    with pytest.raises(paceline.RunInterrupted):
        paceline.train(FAULTY, out=tmp_path, **SERIAL, **options)
    assert summary(tmp_path)["status"] == "interrupted"


def test_an_endless_evaluation_episode_is_named(tmp_path, caplog):
    def stop_once_it_is_named(status):
        if status["bottleneck"] == "evaluator" and "set env.max_episode_frames" in caplog.text:
            watcher.stop.set()

    watcher = Watcher(on_status=stop_once_it_is_named)
    options = {"env.kwargs": {"fault": "endless"}, "env.max_episode_frames": None}
    options |= {"eval.at_start": True, "recovery.report_wait_seconds": 0.2}
    with pytest.raises(paceline.RunInterrupted):
        paceline.train(FAULTY, out=tmp_path, watcher=watcher, **SERIAL, **options)
    assert "Evaluation at frame 0 has been in one batch of episodes" in caplog.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"actors": 4000, "replay": {"warmup_steps": "10k", "capacity": "50k"}}, "4000 actors"),
        ({"eval.episodes": 1e12}, "eval.episodes"),
    ],
)
def test_what_could_never_fit_is_refused_at_once(options, words, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "paceline.runs.launching.launch", None
    )  # Were it not refused, nothing starts.
    with pytest.raises(paceline.InputError, match=words):
        paceline.train("gym:toy_envs:Centre-v0", preset="smoke", out=tmp_path, **options)


def test_time_in_which_the_driver_was_stopped_is_not_witnessed(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(
        "paceline_services.distributed.supervising.awake_clock.time",
        type("", (), {"monotonic": lambda: now[0]}),
    )
    awake_clock, witnessed = AwakeClock(), []
    awake_clock.close()
    for now[0] in (1, 2, 3, 500, 501):
        witnessed.append(awake_clock.since_last_pause(now[0] - 1))
    assert witnessed == [0, 1, 2, 0, 1]


@pytest.mark.long
def test_a_run_that_is_stopped_whole_loses_no_worker(tmp_path):
    scene = Scene(tmp_path)
    with train(scene.run, *scene.arguments, "recovery.heartbeat_seconds=15") as run:
        run.until_updates()
        processes = run.processes()
        for process in processes:
            process.suspend()
        time.sleep(25)
        for process in sorted(processes, key=lambda own: own.pid != run.process.pid):
            process.resume()
        scene.brake.unlink()
        run.finish()
    assert scene.assert_books()["restarts"] == 0


@pytest.mark.long
def test_a_dead_raylet_ends_the_run(tmp_path):
    with train(tmp_path, "gym:toy_envs:Centre-v0", *TOY, "--frames", "10M", "--actors", 1) as run:
        run.until_updates()
        next(own for own in run.processes() if own.name() == "raylet").kill()
        wait_until(lambda: run.process.poll() is not None, "the exit")
        assert "raylet" in run.finish(1).stderr
    assert summary(tmp_path)["status"] == "failed"
