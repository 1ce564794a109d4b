import csv
import json
import signal
import time
from fractions import Fraction
from types import SimpleNamespace

import pytest
import yaml
from runs import STAMPED, Command, train, wait_until
from scene import Scene

from paceline.studies.measuring import Measurer, Sample
from paceline.studies.results import summarise, verdict


def test_a_live_run_grows_and_shrinks_with_its_books_and_ratio_intact(tmp_path):
    scene = Scene(tmp_path)
    with train(scene.run, *scene.arguments) as run:
        run.until_updates()
        for count, code, words in [
            (3, 0, "has 3"),
            (500, 2, "warmup_steps"),
            (0, 2, "actor.count"),
            (1, 0, "has 1"),
        ]:
            with Command("scale", scene.run, "--actors", count) as command:
                assert words in command.finish(code).stdout + command.stderr
            if code == 0:
                assert sum(w["role"] == "actor" for w in run.until_updates(2)["workers"]) == count
        scene.brake.unlink()
        run.finish()
    result = scene.assert_books()
    assert (result["restarts"], result["steps_lost"]) == (0, 0)
    assert [count for _, count in result["actors_by_frame"]] == [2, 3, 1]
    assert yaml.safe_load((scene.run / "config.yaml").read_text())["actor"]["count"] == 1
    with Command("scale", scene.run, "--actors", 2) as command:
        assert "is not running" in command.finish(2).stderr


@pytest.mark.long
def test_the_bottleneck_follows_whichever_stage_is_slowed(tmp_path):
    brakes = {
        stage: tmp_path / name
        for stage, name in [("actors", "env"), ("learner", "aux"), ("evaluator", "env-evaluator")]
    }
    arguments = [*STAMPED, "--frames", "10M", "--actors", 1, "--aux", "slow_objective:Slow"]
    arguments += [
        f"env.kwargs.brake={brakes['actors']}",
        f"aux.brake={brakes['learner']}",
        "eval.every_frames=100",
    ]
    with train(tmp_path / "run", *arguments) as run:
        run.until_updates()
        for stage in ("actors", "learner", "evaluator"):
            brakes[stage].touch()
            assert run.until(lambda status, stage=stage: status["bottleneck"] == stage, stage)
            brakes[stage].unlink()
        shard = run.worker("shard")

        def stutter():
            shard.suspend()
            time.sleep(1.5)
            shard.resume()
            return run.status()["bottleneck"] == "replay"

        wait_until(stutter, "replay")
        run.process.terminate()
        run.finish(130)


@pytest.mark.long
def test_an_interrupted_study_continues(tmp_path):
    arguments = ["study", "simulated:Pong", "--preset", "smoke", "--actors", "1,2", "--repeats", 1]
    arguments += ["--seconds", 2, "--settle-seconds", 0.5, "--out", tmp_path]
    with Command(*arguments) as study:
        wait_until(lambda: "free-running" in study.stdout or study.process.poll(), "three points")
        study.process.send_signal(signal.SIGINT)
        assert "The same command continues" in study.finish(130).stderr
    before = json.loads((tmp_path / "samples.json").read_text())["samples"]
    with Command(*arguments) as study:
        assert "The environment is simulated" in study.finish().stdout
    assert json.loads((tmp_path / "samples.json").read_text())["samples"][: len(before)] == before
    with (tmp_path / "study.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [(row["mode"], row["actors"]) for row in rows] == [
        (mode, actors) for mode in ("fixed", "free-running") for actors in "12"
    ]
    # No actor can beat its own sleep: 100 steps of four frames, with a margin for the clock.
    assert all(0 < float(row["frames_per_second"]) / int(row["actors"]) < 800 for row in rows)
    assert (tmp_path / "study.png").read_bytes().startswith(b"\x89PNG")
    with Command(*arguments, "env.size=42") as study:
        assert "other settings" in study.finish(2).stderr


@pytest.mark.parametrize(
    ("ratio", "busy", "steps", "updates", "rates"),
    [
        (Fraction(1, 2), "learner_update", 128, 10, (8, 1)),
        (Fraction(1, 2), "actor_step", 20, 16, (8, 1)),
        (None, "actor_step", 20, 16, (8, 1.6)),
    ],
)
def test_a_burst_of_the_side_that_waits_does_not_count_as_speed(ratio, busy, steps, updates, rates):
    samples = []
    measurer = Measurer([1], 0, settle_seconds=0, seconds=10, on_sample=samples.append)
    config = SimpleNamespace(replay=SimpleNamespace(shards=1), env=SimpleNamespace(action_repeat=4))
    plan = SimpleNamespace(config=config, pace=SimpleNamespace(updates_per_step=ratio))
    measurer.on_start(plan, None)
    steady = {"status": "running", "pacing": "fixed" if ratio else "free-running", "updates": 1}
    steady |= {"actors_running": 1, "restarts": 0, "cores": 2, "learner_threads": 1}
    for share in (0, 1):
        totals = {"steps": share * steps, "updates": share * updates, "lag_updates": 0}
        moving = {"wall_seconds": share * 10, "totals": totals, "stage_seconds": {busy: share * 9}}
        measurer.on_status(steady | moving)
    assert [(sample.frames_per_second, sample.updates_per_second) for sample in samples] == [rates]


def test_a_studys_table_and_verdict():
    measured = [(1, [90, 100, 170], "actors"), (3, [270] * 3, "actors"), (6, [300] * 3, "learner")]
    samples = [
        Sample("fixed", 1, actors, repeat, rate, 1.0, 2.0, limit, 4, 1, {})
        for actors, rates, limit in measured
        for repeat, rate in enumerate(rates)
    ]
    points = summarise(samples, simulated=False)
    assert [(p.frames_per_second, p.efficiency, p.oversubscribed) for p in points] == [
        (100, 1, False),
        (270, 0.9, False),
        (300, 0.5, True),
    ]
    assert "the learner limits beyond 3 actors" in verdict(points)
    assert "From 6 actors on" in verdict(points)
