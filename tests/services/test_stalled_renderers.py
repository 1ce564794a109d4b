"""A run replaces a renderer that stalls once, and ends with the cause if it stalls again."""

import pytest
from runs import TOY, resume, summary, train
from stalling_env import plant_hangs

from paceline_actors.render_guard import PATIENCE_VARIABLE

STALLING = "gym:stalling_env:Stalling-v0"


def run_with_hangs(folder, *hangs, arguments=(), task=STALLING):
    planted = plant_hangs(folder / "hangs", *hangs)
    arguments = (task, *TOY, f"env.kwargs.hangs={planted}", "--actors", 1, *arguments)
    # Only the watch on the renderer can end a wait.
    waits = ("recovery.heartbeat_seconds=1e6", "recovery.startup_seconds=1e6")
    variables = {PATIENCE_VARIABLE: "2", "MUJOCO_GL": "egl"}
    return train(folder / "run", *arguments, *waits, env=variables)


@pytest.mark.slow
def test_a_second_stall_ends_the_run_with_a_setting_that_avoids_it(tmp_path):
    with run_with_hangs(tmp_path, "actor.whole", "evaluator.driver") as run:
        message = " ".join(run.finish(1).stderr.split())
    assert "Rendering hung twice" in message and "MUJOCO_GL=osmesa" in message
    result = summary(tmp_path / "run")
    assert (result["status"], result["restarts"]) == ("failed", 1)
    assert "actor 0" in result["error"] and "evaluator" in result["error"]


@pytest.mark.long
def test_a_run_goes_on_after_one_stall_of_its_probe_and_one_of_a_worker(tmp_path):
    with run_with_hangs(tmp_path, "task_facts.whole", "evaluator.whole") as run:
        run.finish()
    assert summary(tmp_path / "run")["restarts_by_role"] == {"evaluator": 1}
    assert not [*(tmp_path / "hangs").iterdir()]


@pytest.mark.long
@pytest.mark.parametrize("task", [STALLING, "gym:stalling_env:RendersItself-v0"])
def test_a_probe_that_stalls_twice_starts_no_run(task, tmp_path):
    hangs = ("task_facts.driver", "task_facts.sleep")
    with run_with_hangs(tmp_path, *hangs, task=task, arguments=["env.pixels=true"]) as run:
        assert "Rendering hung twice" in run.finish(1).stderr


@pytest.mark.long
@pytest.mark.parametrize("hang", ["serial.sleep", "evaluator.driver"])
def test_a_stall_fails_a_serial_run_which_then_resumes_on_osmesa(hang, tmp_path):
    with run_with_hangs(tmp_path, hang, arguments=["--serial"]) as run:
        assert "MUJOCO_GL=osmesa" in run.finish(1).stderr
    result = summary(tmp_path / "run")
    assert result["status"] == "failed" and "The renderer (egl) stalled" in result["error"]
    with resume(tmp_path / "run", env={"MUJOCO_GL": "osmesa"}) as run:
        run.finish()
