"""Data-parallel learners, the inference server and Ape-X, in whole runs through Ray."""

import signal

import numpy as np
import pytest
from runs import CENTRE, TOY, Command, assert_orderly, eval_rows, resume, summary, train
from scene import Scene

import paceline
from paceline_services.checkpoints.store import Checkpoints

pytestmark = pytest.mark.usefixtures("no_pictures")


@pytest.mark.long
def test_a_killed_rank_and_server_are_replaced_and_one_learner_resumes_the_run(tmp_path):
    scene = Scene(tmp_path)
    with train(scene.run, *scene.arguments, "--learners", 2, "actor.inference=server") as command:
        command.until_updates()
        command.until_checkpoint()
        first = command.worker("learner")
        command.worker("learner", 1).kill()
        command.until(lambda status: status["restarts"], "the restart")
        command.worker("inference").kill()
        command.until(lambda status: status["restarts"] == 2, "the second restart")
        steps = command.until_updates(3)["steps_stored"]
        command.until(lambda status: status["steps_stored"] > steps + 100, "more steps")
        assert not first.is_running() and command.worker("learner") != first
        command.process.send_signal(signal.SIGINT)
        command.finish(130)
    stopped = summary(scene.run)
    assert (stopped["learners"], stopped["restarts_by_role"]) == (2, {"learner": 1, "inference": 1})
    assert stopped["actors_per_pass"] >= 1
    scene.brake.unlink()
    with resume(scene.run, "--learners", 1, "actor.inference=local") as command:
        command.finish()
    assert scene.assert_books()["learners"] == 1


@pytest.mark.long
def test_a_hung_rank_restarts_the_group(tmp_path):
    scene = Scene(tmp_path)
    options = ["--learners", 2, "recovery.heartbeat_seconds=15"]
    with train(scene.run, *scene.arguments, *options) as command:
        command.until_updates()
        command.worker("learner", 1).suspend()
        command.until(lambda status: status["restarts"], "the restart")
        scene.brake.unlink()
        command.finish()
    assert scene.assert_books()["restarts_by_role"] == {"learner": 1}


@pytest.mark.slow
@pytest.mark.parametrize("workflow", ["offline", pytest.param("pretrain", marks=pytest.mark.long)])
def test_a_run_on_data_goes_from_one_learner_to_two_and_back(workflow, tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    paceline.collect_data(
        CENTRE[0], episodes=8, out=data, serial=True, preset="smoke", env={"size": 24}
    )
    options = {"task": CENTRE[0], "eval.video": False} if workflow == "offline" else {}
    first = getattr(paceline, workflow)(
        data, aux="taco", preset="smoke", updates=20, out=run, **options
    )
    saved = run / ("policy.safetensors" if options else "encoder.safetensors")
    before = saved.read_bytes()
    with resume(run, "--learners", 2, "--updates", 60) as command:
        command.finish()
    result = summary(run)
    assert (result["status"], result["updates"], result["learners"]) == ("finished", 60, 2)
    assert (
        result["weights_sha256"] != first.summary["weights_sha256"] and saved.read_bytes() != before
    )
    assert paceline.resume(run, learners=1, updates=80).summary["updates"] == 80
    if options:
        assert [int(row["frame"]) for row in eval_rows(run)] == [20, 40, 60, 80]


@pytest.mark.parametrize(
    "runner", ["--serial", pytest.param("actor.inference=server", marks=pytest.mark.long)]
)
def test_under_apex_steps_enter_with_priorities_of_their_own(runner, tmp_path):
    options = ["--preset", "apex", "--actors", 2, "--frames", 2400, runner, "env.size=36"]
    options += ["replay.warmup_steps=600", "replay.capacity=1000", "learner.batch_size=4"]
    options += ["eval.episodes=1", "eval.video=false", "env.max_episode_frames=400", "--shards", 1]
    with train(tmp_path, "atari:Pong", *options) as command:
        command.finish()
    assert assert_orderly(tmp_path, [2400])["updates"] == 0
    masses = Checkpoints(tmp_path / "checkpoints").load().shards[0]["masses"]
    assert len(np.unique(masses)) > 100 and (masses < 0).mean() > 0.9


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--learners", 3], "cannot share a batch of 16"),
        (["--learners", 2, "--serial"], "one process"),
        (["--learners", 2, "learner.device=cuda:1"], "a GPU of its own"),
    ],
)
def test_learners_that_cannot_work_are_refused(options, words, tmp_path):
    with Command("train", "dmc:walker_run", *TOY, *options, "--out", tmp_path / "run") as command:
        assert words in command.finish(2).stderr


def test_or_resume_starts_or_resumes_the_same_run_and_no_other(tmp_path, monkeypatch):
    options = {"preset": "smoke", "serial": True, "env.size": 24, "eval.video": False}
    options |= {"out": tmp_path / "run", "or_resume": True}
    paceline.train(CENTRE[0], frames=200, **options)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "a new pod"))
    with pytest.raises(paceline.InputError, match="seed=0, and this command has 1"):
        paceline.train(CENTRE[0], frames=200, seed=1, **options)
    for frames in (400, 200):
        paceline.train(CENTRE[0], frames=frames, **options)
        assert_orderly(tmp_path / "run", [200, 400])
