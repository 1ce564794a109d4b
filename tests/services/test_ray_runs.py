"""Whole runs through real Ray, Redis and simulators."""

import json
import os
import subprocess

import imageio_ffmpeg
import pytest
import yaml
from runs import CENTRE, PACELINE, STAMPED, TOY, assert_orderly, eval_rows, metrics, train

TASKS = ["dmc:cartpole_balance", "metaworld:hammer", "atari:Pong"]
LOSSES = {
    "none": set(),
    "taco": {"taco", "curl", "reward"},
    "simtpr": {"similarity", "decorrelation"},
}
MATRIX = [(task, aux) for task in TASKS for aux in LOSSES]
# The quick case takes the CUDA path, so that every test run has one whole job on it.
QUICK = pytest.param(TASKS[0], "taco", marks=pytest.mark.gpu, id="cuda")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "aux"), [QUICK, *(pytest.param(*c, marks=pytest.mark.long) for c in MATRIX)]
)
def test_smoke(task, aux, tmp_path, request):
    with train(
        tmp_path, task, "--aux", aux, "--preset", "smoke", "--actors", 2, "--shards", 2
    ) as run:
        run.finish()
        assert "Weights  redis (private" in run.stdout
        assert "Traceback" not in run.stderr
    result = assert_orderly(tmp_path, [800, 1600])
    assert (result["steps_lost"], result["restarts"], result["updates"]) == (0, 0, 60)
    if request.node.get_closest_marker("gpu"):
        assert (result["update_path"], result["feed"]) == ("compiled and captured", "cached")
    assert list(eval_rows(tmp_path)[0]) == ["frame", "episode_return", "success", "wall_seconds"]
    assert result["eval_return"] == float(eval_rows(tmp_path)[-1]["episode_return"])
    assert (result["eval_success"] is not None) == task.startswith("metaworld")
    assert (result["renderer"] is None) == task.startswith("atari")
    logged = {name for row in metrics(tmp_path) for name in row}
    assert {"feature_rank", "q_value", *(f"loss/{name}" for name in LOSSES[aux])} <= logged
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["aux"]["name"] == aux
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "videos" / "1600.mp4")[0] > 20
    for picture in ("observation.png", "curve.png"):
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")
    assert {"driver.log", "actor-1.log", "shard-1.log", "learner.log", "evaluator.log"} <= {
        path.name for path in (tmp_path / "logs").iterdir()
    }

    scored = subprocess.run([PACELINE, "eval", tmp_path, "--json"], capture_output=True, check=True)
    assert json.loads(scored.stdout)["eval_return"] == pytest.approx(
        result["eval_return"], rel=1e-3
    )


LEARNING = [
    *TOY,
    *("env.frame_stack=1", "agent.encoder=small", "agent.shift_pixels=0", "agent.hidden_size=64"),
    *("agent.learning_rate=1e-3", "learner.batch_size=32", "replay.samples_per_insert=16"),
    *("replay.warmup_steps=400", "eval.episodes=10", "eval.at_start=true", "eval.every_frames=1M"),
    *("--frames", 3200, "--shards", 2),
]
DRQV2 = [
    "gym:toy_envs:Centre-v0",
    "agent.noise_decay_steps=2000",
    "agent.target_rate=0.05",
    "agent.discount=0.8",
]
RAINBOW = [
    *("gym:toy_envs:Corridor-v0", "agent.noisy_std=0.5", "agent.random_warmup=true"),
    *("agent.value_min=0", "agent.value_max=1", "agent.discount=0.8"),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "actors", "best"),
    [
        pytest.param([*RAINBOW, "actor.envs=2"], 2, 1.0, id="rainbow", marks=pytest.mark.long),
        pytest.param([*DRQV2, "weights.store=embedded"], 1, 5.5, id="drqv2"),
        pytest.param(
            [*DRQV2, "replay.priority_exponent=0.6"],
            4,
            5.5,
            id="drqv2-prioritized",
            marks=pytest.mark.long,
        ),
    ],
)
def test_it_learns_and_so_do_the_actors(arguments, actors, best, tmp_path):
    with train(tmp_path, *arguments, *LEARNING, "--actors", actors) as run:
        run.finish()
        assert ("Weights  embedded" in run.stdout) == ("weights.store=embedded" in arguments)
    result = assert_orderly(tmp_path, [0, 3200], episodes=10)
    assert result["samples_per_insert"] == 16
    assert result["eval_return"] >= 0.85 * best
    assert result["train_return"] >= 0.75 * best  # Stays at chance if actors ignore new weights.


@pytest.mark.long
def test_free_running_says_so_and_more_actors_than_cores_warn(tmp_path):
    arguments = [*STAMPED, "replay.samples_per_insert=null", "env.kwargs.step_seconds=0.02"]
    with train(
        tmp_path,
        *arguments,
        "--frames",
        800,
        "eval.every_frames=400",
        wrapper=["taskset", "-c", str(min(os.sched_getaffinity(0)))],
    ) as run:
        run.finish()
        assert "more actors (2) than cores (1)" in run.stderr
    result = assert_orderly(tmp_path, [400, 800])
    assert (result["pacing"], result["target_samples_per_insert"]) == ("free-running", None)
    assert result["updates"] > 0


@pytest.mark.long
def test_a_ray_that_cannot_start_leaves_its_logs_and_names_the_cause(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys\n"
        "if any(word.endswith('dashboard/agent.py') for word in sys.orig_argv):\n"
        "    sys.modules['google.rpc'] = None\n"
    )
    variables = {"PYTHONPATH": f"{tmp_path}:{os.environ['PYTHONPATH']}"}
    with train(tmp_path / "run", *CENTRE, env=variables) as command:
        message = command.finish(1).stderr
    assert "Ray did not start" in message and "google.rpc" in message
    assert (tmp_path / "run/logs/ray/raylet.out").is_file()
