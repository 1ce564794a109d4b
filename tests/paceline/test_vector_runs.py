"""Whole runs on vector environments."""

import pytest
from runs import assert_orderly, eval_rows, train

import paceline
from paceline.runs.training import check_options
from paceline_services.planning.schedule import plan_pace

LAMPS = "gym:vector_envs:Lamps"


def test_a_serial_run_keeps_its_marks_through_reset_calls_and_resumes_exactly(
    tmp_path, no_pictures
):
    options = {"preset": "smoke", "serial": True, "env.vectorised": True, "actor.envs": 8}
    options["replay.importance_end_step"] = 600  # It would follow the length of each run.
    run = paceline.train("gym:CartPole-v1", out=(folder := tmp_path / "halves"), **options)
    halves = paceline.resume(run, frames=600).summary
    assert_orderly(folder, [200, 400, 600])
    assert (folder / "videos/600.mp4").exists()
    whole = paceline.train("gym:CartPole-v1", out=tmp_path / "whole", frames=600, **options).summary
    assert halves["weights_sha256"] == whole["weights_sha256"]
    data = tmp_path / "data"
    paceline.collect_data("gym:CartPole-v1", policy=folder, episodes=2, out=data, serial=True)
    with paceline.make_env(folder, seed=0) as env:
        assert env.step(paceline.load_policy(folder)(env.reset()[0]))[1] == 1
    scores = paceline.evaluate(run, episodes=7)
    assert len(scores["returns"]) == 7 and min(scores["returns"]) >= 8


def test_an_environment_of_one_width_gives_it_to_actors_and_evaluators():
    config = check_options(task := "gym:vector_envs:three_counters", {"preset": "cpu"})
    assert (config.actor.envs, config.eval.envs, config.env.action_repeat) == (3, 3, 1)
    with pytest.raises(paceline.InputError, match="makes 3 environments at once"):
        check_options(task, {"actor.envs": 4})


@pytest.mark.parametrize("preset", ["cpu", "paper"])
def test_the_defaults_suit_4096_environments(preset):
    options = {"preset": preset, "env.vectorised": True, "actor.envs": 4096, "frames": "10M"}
    config = check_options("gym:CartPole-v1", options)
    pace, streams = plan_pace(config), 2 * 4096
    assert pace.warmup_steps >= streams * config.agent.n_step
    assert 4096 <= pace.slack_steps <= 8 * streams and pace.mark_every_steps >= 25 * streams
    with pytest.raises(paceline.InputError, match="warmup_steps=100 may end before any window"):
        check_options("gym:CartPole-v1", options | {"replay.warmup_steps": 100})


@pytest.mark.long
@pytest.mark.parametrize("actors", [["--actors", 2, "actor.envs=16"], ["--actors", "auto"]])
def test_an_agent_learns_through_ray(actors, tmp_path):
    settings = ["env.size=24", "env.frame_stack=1", "agent.encoder=small", "agent.hidden_size=64"]
    settings += ["agent.n_step=1", "agent.discount=0.5", "agent.learning_rate=1e-3"]
    settings += ["replay.warmup_steps=640", "replay.samples_per_insert=8", "eval.every_frames=3200"]
    options = ["--preset", "cpu", "--frames", 6400, "--shards", 2, *actors, *settings]
    with train(tmp_path, LAMPS, *options, "eval.episodes=10", "eval.at_start=false") as command:
        command.finish()
    assert_orderly(tmp_path, [3200, 6400], episodes=10)
    last = eval_rows(tmp_path)[-10:]
    assert sum(float(row["episode_return"]) for row in last) >= 38  # Chance gives 13.
