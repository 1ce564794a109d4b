import time

import pytest
import yaml
from runs import STAMPED, Command, train, wait_until
from scene import Scene


@pytest.mark.slow
@pytest.mark.parametrize("most", [2, pytest.param(3, marks=pytest.mark.long)])
def test_a_live_run_grows_and_shrinks_with_its_books_and_ratio_intact(most, tmp_path):
    scene = Scene(tmp_path, is_small=most == 2)
    with train(scene.run, *scene.arguments) as run:
        run.until_updates()
        for count, code, words in [
            (most, 0, f"has {most}"),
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
    assert [count for _, count in result["actors_by_frame"]] == [most - 1, most, 1]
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
