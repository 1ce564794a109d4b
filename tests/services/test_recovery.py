"""Real processes are killed and frozen, and the books are checked against the environment's log."""

import json
import os
import signal
import subprocess

import numpy as np
import psutil
import pytest
import safetensors.numpy
from runs import PACELINE, TOY, assert_orderly, resume, summary, train, wait_until
from scene import Scene, stored_stamps
from toy_envs import logged_stamps

import paceline
from paceline_services.checkpoints.store import Checkpoints


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path)


def replace(run, victim, how=signal.SIGKILL):
    restarts = run.status()["restarts"]
    victim.send_signal(how)
    run.until(lambda status: status["restarts"] > restarts, "the replacement")
    wait_until(lambda: not victim.is_running() or victim.status() == "zombie", "its end")
    run.until(lambda status: len(status["workers"]) == 6, "every worker")
    run.until_checkpoint()  # Which needs the learner and every shard.


@pytest.mark.slow
def test_every_role_is_killed_and_the_run_finishes_with_balanced_books(scene):
    with train(scene.run, *scene.arguments) as run:
        run.until_updates()
        live = json.loads(subprocess.check_output([PACELINE, "status", scene.run, "--json"]))
        assert live["status"] == "running"
        assert [(w["role"], w["index"]) for w in live["workers"]] == [
            *(
                ("actor", 0),
                ("actor", 1),
                ("evaluator", 0),
                ("learner", 0),
                ("shard", 0),
                ("shard", 1),
            )
        ]
        for role in ("shard", "actor", "learner"):
            replace(run, run.worker(role))
        replace(run, run.worker("evaluator"), signal.SIGTERM)
        replace(run, next(p for p in run.processes() if p.name() == "redis-server"))
        scene.brake.unlink()
        run.finish()
    result = scene.assert_books(actor_kills=1)
    assert result["restarts_by_role"] == dict.fromkeys(
        ["shard", "actor", "learner", "evaluator", "redis"], 1
    )
    assert result["restarts"] == 5


@pytest.mark.long
def test_a_shard_lost_before_any_checkpoint_and_a_hung_actor(scene):
    extra = [
        "checkpoint.every_seconds=1000",
        "recovery.heartbeat_seconds=15",
        "weights.store=embedded",
    ]
    with train(scene.run, *scene.arguments, *extra, "recovery.report_wait_seconds=3") as run:
        run.until(lambda status: status["steps_stored"] > 200, "steps")
        frozen = run.worker("actor", 1)
        run.worker("shard", 1).kill()
        frozen.suspend()
        run.until(lambda status: "actor" in status["restarts_by_role"], "the replacement")
        scene.brake.unlink()
        run.finish()
        assert "Replacing actor 1: it hung" in run.stderr
        assert "for a heartbeat from actor 1" in run.stderr
    assert scene.assert_books(actor_kills=1)["steps_lost"] >= 50


@pytest.mark.long
def test_a_frozen_learner_stops_everything_and_then_the_run_goes_on(scene):
    with train(scene.run, *scene.arguments, "recovery.report_wait_seconds=2") as run:
        start = run.until_updates(3)
        learner = run.worker("learner")
        learner.suspend()
        scene.brake.unlink()
        start = run.until(lambda s: s["wall_seconds"] > start["wall_seconds"] + 3, "a moment")
        watched = [psutil.Process(w["pid"]) for w in start["workers"] if w["role"] != "evaluator"]
        watched.append(psutil.Process(run.process.pid))
        before = sum(process.memory_info().rss for process in watched)
        end = run.until(lambda s: s["wall_seconds"] > start["wall_seconds"] + 60, "the wait")
        assert sum(process.memory_info().rss for process in watched) - before < 30e6
        assert end["steps_stored"] - start["steps_stored"] <= 64  # The slack.
        learner.resume()
        run.finish()
    assert "for an allowance from the learner" in (scene.run / "logs" / "actor-0.log").read_text()
    result = scene.assert_books()
    assert (result["restarts"], result["steps_lost"]) == (0, 0)


@pytest.mark.long
def test_signals_save_and_a_resume_may_change_actors_and_shards(scene):
    with train(scene.run, *scene.arguments, "checkpoint.every_seconds=1000") as run:
        run.until_updates(3)
        os.killpg(run.process.pid, signal.SIGINT)  # As a terminal does.
        assert f"paceline resume {scene.run}" in run.finish(130).stderr
    first = summary(scene.run)
    assert (first["status"], first["steps_lost"]) == ("interrupted", 0)
    assert sorted(stored_stamps(scene.run)) == sorted(logged_stamps(scene.log))

    with resume(scene.run, "--actors", 1, "--shards", 3) as run:
        assert run.until_updates(3)["updates"] > first["updates"]
        os.killpg(run.process.pid, signal.SIGTERM)  # As `timeout` and Slurm do.
        run.finish(130)
    scene.brake.unlink()
    with resume(scene.run, "--shards", 1) as run:
        run.finish()
    assert scene.assert_books()["steps_lost"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("is_small", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_killed_driver_leaves_no_process_and_a_run_that_resumes(is_small, tmp_path):
    scene = Scene(tmp_path, is_small)
    with train(scene.run, *scene.arguments) as run:
        run.until_updates()
        run.until_checkpoint()
        assert len(run.processes()) > 8
        with resume(scene.run) as second:
            assert "Another process is running" in second.finish(2).stderr
        run.process.kill()
        run.finish(-signal.SIGKILL)
    killed = json.loads(subprocess.check_output([PACELINE, "status", scene.run, "--json"]))
    assert (killed["status"], killed["workers"]) == ("interrupted", [])
    saved = stored_stamps(scene.run)
    scene.brake.unlink()
    with resume(scene.run) as run:
        run.finish()
    assert_orderly(scene.run, scene.marks)
    stored = stored_stamps(scene.run)
    assert len(set(stored)) == scene.marks[-1]
    assert set(saved) < set(stored) <= set(logged_stamps(scene.log))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (
            "raise",
            ["The same error came 3 times", "toy_envs.py", "ZeroDivisionError: the toy broke"],
        ),
        pytest.param("huge", ["Training diverged", "Traceback"], marks=pytest.mark.long),
        pytest.param("exit", ["was lost 3 times", "its process died"], marks=pytest.mark.long),
    ],
)
def test_an_error_that_repeats_ends_the_run(fault, words, tmp_path):
    arguments = ["gym:toy_envs:Faulty-v0", *TOY, f"env.kwargs.fault={fault}", "env.kwargs.after=40"]
    arguments.append("agent.normalise_rewards=false")  # A huge reward could not diverge.
    with train(tmp_path, *arguments, "recovery.max_deaths=3", "checkpoint.every_seconds=1") as run:
        stderr = run.finish(1).stderr
    assert all(word in stderr for word in words), stderr
    assert summary(tmp_path)["status"] == "failed"
    assert summary(tmp_path)["restarts"] <= 4


def test_a_run_that_diverges_keeps_its_last_finite_checkpoint(tmp_path):
    options = {"preset": "smoke", "serial": True, "actors": 1, "env.size": 24, "eval.video": False}
    options |= {"replay.samples_per_insert": 0.5, "agent.normalise_rewards": False}
    options |= {"env.kwargs": {"fault": "huge", "after": 250}, "checkpoint.every_seconds": 1e-9}
    with pytest.raises(paceline.RunFailedError, match="Training diverged"):
        paceline.train("gym:toy_envs:Faulty-v0", out=tmp_path, **options)
    checkpoints = Checkpoints(tmp_path / "checkpoints")
    assert checkpoints.load().run["updates"] > 0
    arrays = safetensors.numpy.load(checkpoints.read_learner())
    assert all(np.isfinite(array).all() for array in arrays.values())
