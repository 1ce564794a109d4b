import json
import os
import subprocess
import sys

import numpy as np
import pytest
from runs import CENTRE, PACELINE, TOY, Command, assert_orderly, metrics, summary, train

import paceline
from paceline.cli.doctor import examine
from paceline_services.system import machine


def output_of(*arguments, code=0, **options):
    with Command(*arguments, **options) as command:
        return command.finish(code).stdout, command.stderr


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a [red]run[b] $x::y")
    with train(folder, *CENTRE, "--serial") as command:
        command.finish()
        assert str(folder) in command.stdout
        assert "\x1b" not in command.stdout
    return folder


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["dmc:cartpole_balanse"], "Did you mean dmc:cartpole_balance?"),
        (["atari:Pong", "--agent", "drqv2"], "Use --agent rainbow"),
        (["gym:toy_envs:Centre-v0", "--agent", "rainbow"], "Use --agent drqv2"),
        (["atari:Pong", "replay.capasity=5"], "Did you mean replay.capacity?"),
        (["atari:Pong", "--frames", "many"], "frames='many' is not valid"),
        (["atari:Pong", "replay.capacity=5000M"], "GB, and replay may use"),
        (["atari:Pong", "--config", "absent.yaml"], "Cannot read absent.yaml"),
        (["atari:Pong", "out=x"], "out is not a setting"),
        (
            [*CENTRE, "weights.redis_url=unix:///nonexistent/redis.sock"],
            "Cannot use weights.redis_url",
        ),
        ([*CENTRE, "checkpoint.url=nowhere://x"], "Cannot open checkpoint.url"),
        ([], "Name a task"),
    ],
)
def test_bad_input_fails_before_ray_starts_and_leaves_nothing(arguments, words, tmp_path):
    _, stderr = output_of(
        "train", *arguments, code=2, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1"}
    )
    assert words in stderr
    assert "Traceback" not in stderr
    assert " ray\n" not in stderr
    assert not list(tmp_path.iterdir())


def test_an_environment_that_is_broken_from_the_start_is_named(tmp_path):
    arguments = ["gym:toy_envs:Faulty-v0", *TOY, "env.kwargs.fault=nan"]
    _, stderr = output_of("train", *arguments, code=1, cwd=tmp_path)
    assert "The environment gym:toy_envs:Faulty-v0 returned the reward nan" in stderr


def test_an_existing_run_or_file_is_never_overwritten(run, tmp_path):
    before = summary(run)
    assert "already holds a run" in output_of("train", *CENTRE, "--out", run, code=2)[1]
    assert summary(run) == before
    (tmp_path / "eval.csv").write_text("mine")
    assert "would overwrite" in output_of("train", *CENTRE, "--out", tmp_path, code=2)[1]


@pytest.mark.parametrize("command", ["status", "eval", "resume"])
def test_a_directory_that_is_no_run(command, tmp_path):
    assert "is not a run" in output_of(command, tmp_path, code=2)[1]


def test_status_and_eval_of_a_finished_run(run):
    assert json.loads(output_of("status", run, "--json")[0]) == summary(run)
    assert "Finished: 400 frames and 60 updates" in output_of("status", run)[0]
    result = json.loads(output_of("eval", run, "--episodes", 3, "--video", "--json")[0])
    assert (result["frame"], len(result["returns"])) == (400, 3)
    assert result["returns"][0] == summary(run)["eval_return"]
    assert os.path.getsize(result["video"]) > 0


def test_logged_rates_add_up_to_the_runs_counts(run):
    rows = metrics(run)
    seconds = np.diff([0, *(row["wall_seconds"] for row in rows)])
    for name, counter in (("frames", "frame"), ("updates", "updates")):
        rates = np.array([row[f"{name}_per_second"] for row in rows])
        rounding = 0.02 * rates.sum()
        assert rates @ seconds == pytest.approx(rows[-1][counter], abs=rounding)


def test_a_loaded_policy_takes_one_observation_or_many(run):
    policy, env = paceline.load_policy(run), paceline.make_env("gym:toy_envs:Centre-v0", size=24)
    observation, _ = env.reset(seed=0)
    assert policy(observation) in env.action_space
    assert policy(np.stack([observation] * 2)) == pytest.approx(
        np.stack([policy(observation)] * 2), abs=1e-5
    )
    with pytest.raises(paceline.InputError, match=r"shape \(3, 24, 24\)"):
        policy(observation[:, 1:])


def test_a_terminal_gets_a_live_display(tmp_path):
    code = "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]))"
    wrapper = [sys.executable, "-c", code]
    arguments = ["train", "gym:toy_envs:Centre-v0", "--serial", "--frames", 20, "eval.episodes=1"]
    arguments += ["replay.capacity=1000", "--out", tmp_path]
    stdout, _ = output_of(
        *arguments, wrapper=wrapper, env={"TERM": "xterm"}, stdin=subprocess.DEVNULL
    )
    assert "\x1b[" in stdout
    assert all(words in stdout for words in ("frames/s", "time left", "limited by", "Finished"))
    default = "paper" if machine.gpu_name() else "cpu"
    assert f"Preset   {default}" in stdout
    assert summary(tmp_path)["preset"] == default


def test_a_run_whose_output_nobody_reads_still_finishes(tmp_path):
    unread, pipe = os.pipe()
    os.close(unread)
    arguments = [PACELINE, "train", *CENTRE, "--serial", "--out", tmp_path]
    subprocess.run(arguments, stdout=pipe, stderr=pipe, check=True)
    os.close(pipe)
    assert_orderly(tmp_path, [200, 400])


def test_listings_and_doctor():
    assert output_of("tasks", "Kung-Fu")[0] == "atari:KungFuMaster\n"
    assert len(json.loads(output_of("tasks", "--json")[0])) == 52 + 104 + 50 + 130
    assert {"paper", "cpu", "throughput", "smoke"} <= set(
        json.loads(output_of("presets", "--json")[0])
    )
    findings = {f["name"]: f for f in json.loads(output_of("doctor", "--json")[0])}
    assert [findings[name]["state"] for name in ("dmc", "atari", "metaworld", "redis")] == [
        "ok"
    ] * 4
    assert "ware: " in findings["dmc"]["detail"]
    assert findings["compiler"]["state"] == "ok"


def test_doctor_names_what_the_compiler_lacks(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    finding = next(own for own in examine() if own.name == "compiler")
    assert finding.state == "absent"
    assert finding.detail.endswith("apt-get install -y gcc python3-dev")
