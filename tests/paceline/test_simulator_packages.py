"""Whole runs on EnvPool's and ManiSkill's tasks."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest
from runs import assert_orderly, eval_rows, summary, train

import paceline
from paceline.runs.training import check_options
from paceline_actors.config import EnvConfig
from paceline_actors.envs import vector_resume
from paceline_actors.tasks import is_scored_by_success
from paceline_services.planning.task_facts import probe_here


@pytest.fixture
def maniskill(monkeypatch):
    """Child processes find the ManiSkill and the Vulkan driver that `make test-long` installs."""
    robots = Path(sys.prefix, "robots")
    (driver,) = robots.glob("lavapipe/share/vulkan/icd.d/lvp_icd.*.json")
    monkeypatch.delenv("MUJOCO_GL", raising=False)  # An earlier test may have chosen one.
    monkeypatch.setenv("VK_ICD_FILENAMES", str(driver))
    monkeypatch.setenv("PYTHONPATH", str(robots / "maniskill"), prepend=os.pathsep)


@pytest.mark.parametrize("task", ["envpool:CheetahRun-v1", "maniskill:PickCube-v1"])
def test_a_missing_package_names_its_extra(task, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(paceline.InputError, match=rf"pip install '.\[{task.partition(':')[0]}\]'"):
        probe_here(task, EnvConfig())


def test_tasks_with_a_goal_are_scored_by_success():
    tasks = (
        "maniskill:PickCube-v1 maniskill:MS-HopperHop-v1 envpool:MetaWorld/Reach-v3 envpool:Pong-v5"
    )
    assert list(map(is_scored_by_success, tasks.split())) == [True, False, True, False]


@pytest.mark.long
def test_only_envpools_games_count_several_frames_in_a_step():
    game = check_options("envpool:Pong-v5", {"preset": "paper"})
    assert (game.env.action_repeat, game.env.frame_stack, game.env.grayscale) == (4, 4, True)
    # EnvPool's frame_skip is 10 here, and counts steps of the physics.
    walker = check_options("envpool:WalkerWalk-v1", {"preset": "paper"})
    assert walker.env.action_repeat == 1 and walker.agent.normalise_observations


@pytest.mark.long
def test_a_serial_run_on_envpool_resumes_exactly_past_a_new_seed(
    tmp_path, monkeypatch, no_pictures
):
    monkeypatch.setattr(vector_resume, "CALLS_BETWEEN_SEEDS", 20)
    options = {"preset": "smoke", "serial": True, "actor.envs": 2, "eval.video": False}
    options |= {"env.action_repeat": 2, "env.max_episode_frames": 30, "agent.noise_decay_steps": 99}
    whole = paceline.train("envpool:CheetahRun-v1", out=tmp_path / "a", frames=800, **options)
    run = paceline.train("envpool:CheetahRun-v1", out=tmp_path / "b", frames=400, **options)
    halves = paceline.resume(run, frames=800).summary
    assert halves["updates"] > 0 and halves["weights_sha256"] == whole.summary["weights_sha256"]


@pytest.mark.long
def test_an_agent_learns_on_envpool_through_ray(tmp_path):
    options = ["--preset", "cpu", "--agent", "sac", "--frames", 9600, "--actors", 1]
    settings = ["actor.envs=8", "eval.every_frames=9600", "eval.episodes=20", "eval.envs=20"]
    with train(tmp_path, "envpool:Pendulum-v1", *options, *settings) as command:
        command.finish()
    before, after = (
        sum(float(row["episode_return"]) for row in rows) / 20
        for rows in (eval_rows(tmp_path)[:20], eval_rows(tmp_path)[20:])
    )
    assert before < -1000 and after > -300  # A policy that swings up and stays gets about -150.
    assert (tmp_path / "videos/9600.mp4").exists()
    scores = paceline.evaluate(tmp_path, episodes=20)["returns"]
    assert sum(scores) / 20 > -300 and len(set(scores)) == 20


@pytest.mark.long
@pytest.mark.usefixtures("maniskill")
def test_maniskills_episodes_reach_the_actor_as_they_are():
    cases = Path(__file__).parents[1] / "actors/maniskill_cases.py"
    subprocess.run([sys.executable, "-m", "pytest", "-q", cases], check=True)


@pytest.mark.long
@pytest.mark.usefixtures("maniskill")
def test_pick_cube_trains_from_pixels_for_a_smoke_run(tmp_path):
    with train(tmp_path, "maniskill:PickCube-v1", "--preset", "smoke", "--actors", 1) as command:
        command.finish()
    assert_orderly(tmp_path, [200, 400])
    assert summary(tmp_path)["eval_success"] == 0 and (tmp_path / "videos/400.mp4").exists()
    assert "sim_backend: physx_cpu" in (tmp_path / "config.yaml").read_text()
    with pytest.raises(paceline.InputError, match="makes 1 environment at once"):
        check_options("maniskill:PickCube-v1", {"actor.envs": 4, "env.pixels": False})
