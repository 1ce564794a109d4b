"""`--actors auto`: its choices on modelled machines, and in live runs."""

import math
import random
import signal
from itertools import pairwise

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import Command, assert_orderly, resume, summary, train

from paceline.runs.training import check_options
from paceline_base.errors import InputError
from paceline_services.planning.actor_choice import ActorChooser, Choice, Costs
from paceline_services.system import machine


def follow(cores, demand, cpu_ms=4.0, wait_ms=0.0, shared_ms=0.0, noise=0.0, seed=0, **options):
    """Sixty choices on a machine where `shared_ms` of a step is a pass that its actor shares."""
    rng, choices = random.Random(seed), [options.get("first", Choice(2, 1))]
    chooser = ActorChooser(
        choices[0],
        options.get("may_widen", True),
        lambda envs: (options.get("most_envs", 4096) // envs, "the slack allows no more"),
    )
    for _ in range(60):
        cpu = (cpu_ms + shared_ms / choices[-1].envs) / 1000 * rng.uniform(1 - noise, 1 + noise)
        seen = demand * rng.uniform(1 - noise, 1 + noise)
        choices.append(chooser.choose(Costs(cpu + wait_ms / 1000, cpu, 0.001, 0.1, seen), cores))
    return choices


def changes(choices):
    return [b for a, b in pairwise(choices) if (a.actors, a.envs) != (b.actors, b.envs)]


def test_one_measurement_gives_a_fast_learner_its_actors():
    (only,) = changes(follow(cores=16, demand=800))
    assert (only.actors, only.envs, only.limit) == (5, 1, "learner")  # 3.2 would be always busy.
    assert "can take 800 steps a second, and an actor makes 250" in only.reason


def test_a_slow_learner_is_left_one_actor():
    assert [c.actors for c in changes(follow(cores=16, demand=20))] == [1]


def test_with_too_few_cores_it_leaves_the_others_theirs_and_says_how_many_it_needs():
    last = follow(cores=8, demand=4000, may_widen=False)[-1]
    # 7.1 cores make 1,420 steps a second at 5 ms each, of which actors take 4 ms: 5.7 cores.
    assert (last.actors, last.limit, last.cores_needed) == (6, "cores", 23)
    assert "has 8 cores, and would need 23" in last.reason
    assert follow(cores=23, demand=4000, may_widen=False)[-1].limit == "learner"


def test_actors_that_mostly_wait_may_outnumber_the_cores():
    last = follow(cores=2, demand=800, cpu_ms=0.3, wait_ms=3.9)[-1]
    assert (last.actors, last.limit) == (5, "learner")


def test_it_widens_only_for_want_of_cores_and_only_as_far_as_that_pays():
    assert follow(cores=64, demand=2000, cpu_ms=1, shared_ms=4)[-1].envs == 1
    assert follow(cores=8, demand=2000, cpu_ms=1, shared_ms=4)[-1].envs == 4
    assert follow(cores=8, demand=9000, cpu_ms=1, shared_ms=4)[-1].envs == 32
    widths = [choice.envs for choice in changes(follow(cores=8, demand=9000))]
    assert widths.count(4) == 1 and widths[-1] == 1


def test_a_lone_actor_of_cheap_environments_is_widened_as_far_as_replay_allows():
    cheap = {"cores": 1, "demand": math.inf, "cpu_ms": 0.002, "shared_ms": 0.4}
    assert follow(**cheap, first=Choice(1, 1))[-1].envs == 2048
    assert follow(**cheap, first=Choice(1, 1), most_envs=500)[-1].envs == 128


def test_a_width_that_promises_little_is_never_tried():
    widths = {choice.envs for choice in follow(cores=8, demand=9000, cpu_ms=4, shared_ms=3)}
    assert widths == {1, 4}


def test_a_setting_that_limits_is_named():
    last = follow(cores=64, demand=4000, most_envs=10)[-1]
    assert (last.actors, last.limit) == (10, "settings") and "the slack" in last.reason


def test_a_free_running_run_fills_the_cores():
    last = follow(cores=16, demand=math.inf, may_widen=False)[-1]
    assert (last.actors, last.limit, last.cores_needed) == (12, "cores", None)


def test_a_run_that_resumes_on_a_smaller_machine_shrinks():
    assert follow(cores=4, demand=4000, first=Choice(30, 1), may_widen=False)[-1].actors == 3


@settings(max_examples=300)
@given(
    cores=st.integers(1, 64),
    demand=st.floats(5, 20_000),
    cpu_ms=st.floats(0.1, 20),
    wait_ms=st.sampled_from([0, 0, 4]),
    shared_ms=st.sampled_from([0, 3]),
    seed=st.integers(0, 99),
)
def test_it_settles_under_noise_and_feeds_the_learner_if_the_cores_allow(**machine):
    choices = follow(noise=0.1, **machine)
    counts = [choice.actors for choice in choices]
    moves = [later > earlier for earlier, later in pairwise(counts) if later != earlier]
    assert sum(a != b for a, b in pairwise(moves)) <= 3
    last = choices[-1]
    step_ms = machine["cpu_ms"] + machine["wait_ms"] + machine["shared_ms"] / last.envs
    if 1.3 * last.cores_needed <= machine["cores"] and last.actors < 8 * machine["cores"]:
        assert last.actors * 1000 / step_ms >= machine["demand"]


@pytest.mark.parametrize(
    ("options", "count", "envs"),
    [
        ({}, "auto", "auto"),
        ({"actors": "Auto", "learner.device": "cpu"}, "auto", "auto"),
        ({"learner.device": "cpu"}, 2, 1),
        ({"actors": "3"}, 3, 1),
        ({"actor.envs": 2}, "auto", 2),
        ({"serial": True}, 2, 1),
        ({"preset": "throughput"}, 8, 4),
    ],
)
def test_auto_is_a_gpus_default_and_never_replaces_a_number(options, count, envs, monkeypatch):
    monkeypatch.setattr(machine, "gpu_name", lambda: "NVIDIA H100")
    actor = check_options("dmc:cheetah_run", options).actor
    assert (actor.count, actor.envs) == (count, envs)


@pytest.mark.parametrize("given", ["many", 0, 1.5, True, 5000])
def test_a_count_that_is_neither_a_number_nor_auto_is_refused(given):
    with pytest.raises(InputError, match=r"actor\.count"):
        check_options("dmc:cheetah_run", {"actors": given})


@pytest.mark.parametrize(
    "files",
    [
        {"pod/cpu.max": "100000 100000", "pod/box/cpu.max": "max 100000"},
        {
            "cpu,cpuacct/pod/box/cpu.cfs_quota_us": "50000",
            "cpu,cpuacct/pod/box/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
        },
    ],
)
def test_a_containers_cpu_quota_counts_under_both_versions_of_cgroups(files, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64))
    (tmp_path / "own").write_text("4:cpu,cpuacct:/pod/box\n0::/pod/box\n")
    assert machine.core_count(tmp_path, tmp_path / "own") == 64
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine.core_count(tmp_path, tmp_path / "own") == 1


# The learner could take 40 steps a second, and an actor sleeps so long that it makes 20.
STARVED = ["simulated:Pong", "--preset", "smoke", "eval.video=false", "eval.every_frames=1004"]
STARVED += ["env.kwargs.step_seconds=0.05", "learner.simulated_update_seconds=0.1"]
STARVED += ["actor.core_budget=2", "actor.envs=1", "eval.workers=1"]  # It starts with two.


@pytest.mark.long
def test_a_starved_learner_gets_actors_and_keeps_them_over_a_resume(tmp_path):
    with train(tmp_path, *STARVED, "--frames", "1M") as run:
        run.until(lambda status: status["actors_running"] > 2, "more actors than at first")
        with Command("status", tmp_path) as status:
            assert "actors: the learner can take" in status.finish().stdout
        run.process.send_signal(signal.SIGINT)
        run.finish(130)
    stopped = summary(tmp_path)
    assert yaml.safe_load((tmp_path / "config.yaml").read_text())["actor"]["count"] == "auto"
    frames = (stopped["frames"] // 1004 + 1) * 1004
    with resume(tmp_path, "--frames", frames) as run:
        run.finish()
    result = assert_orderly(tmp_path, list(range(1004, frames + 1, 1004)))
    assert (
        result["actors_by_frame"][: len(stopped["actors_by_frame"])] == stopped["actors_by_frame"]
    )
    assert min(count for _, count in result["actors_by_frame"][1:]) > 2


@pytest.mark.long
def test_scale_takes_the_count_from_auto_and_hands_it_back(tmp_path):
    with train(tmp_path, *STARVED, "--frames", "1M") as run:
        run.until(lambda status: status["actors"] > 2, "more actors")
        with Command("scale", tmp_path, "--actors", 1) as command:
            command.finish()
        status = run.until_updates(40)
        assert (status["actors"], status["actor_choice"]) == (1, None)
        with Command("scale", tmp_path, "--actors", "auto") as command:
            assert "chooses the number itself" in command.finish().stdout
        run.until(lambda status: status["actors_running"] > 2, "more actors again")
        run.process.terminate()
        run.finish(130)


@pytest.mark.long
def test_a_run_short_of_cores_widens_says_so_and_keeps_its_marks(tmp_path):
    """Rainbow's real forward passes and a real game cannot feed 10,000 updates a second."""
    options = ["learner.simulated_update_seconds=0.0001", "replay.samples_per_insert=8"]
    options += ["eval.every_frames=20004", "eval.episodes=1", "eval.envs=1", "eval.video=false"]
    options += ["actor.core_budget=2", "env.max_episode_frames=2000"]
    with train(tmp_path, "atari:Pong", *options, "--frames", 300_060) as run:
        run.until(lambda status: (status["actor_choice"] or {}).get("envs", 1) > 4, "widening")
        assert "too few cores to keep the GPU busy" in run.finish().stderr
    result = assert_orderly(tmp_path, list(range(0, 300_061, 20_004)))
    assert result["actor_choice"]["cores_needed"] > 2 and result["steps_lost"] == 0


@pytest.mark.long
@pytest.mark.parametrize("is_vector", ["true", "false"])
def test_cheap_environments_are_widened_far_and_keep_their_marks(is_vector, tmp_path):
    options = ["--preset", "cpu", "--actors", "auto", f"env.vectorised={is_vector}"]
    options += ["replay.samples_per_insert=null", "actor.core_budget=1", "eval.video=false"]
    options += ["eval.every_frames=100003", "eval.episodes=1", "eval.at_start=false"]
    with train(tmp_path, "gym:CartPole-v1", *options, "--frames", "100M") as run:
        wide = run.until(lambda s: (s["actor_choice"] or {}).get("envs", 1) >= 32, "widening")
        run.until(lambda status: status["frames"] > wide["frames"] + 300_000, "two more marks")
        run.process.send_signal(signal.SIGINT)
        run.finish(130)
    result = summary(tmp_path)
    marks = [frames for frames, *_ in result["eval_curve"]]
    assert marks and marks == list(range(100_003, marks[-1] + 1, 100_003))
    assert result["restarts"] == result["steps_lost"] == 0
