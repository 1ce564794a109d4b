"""What a dry run says that a sweep would cost."""

from types import SimpleNamespace

import pytest
import torch
from runs import Command

import paceline
from paceline.runs.training import check_options
from paceline.sweeps import trial
from paceline.sweeps.checks import Size
from paceline.sweeps.cost import job_cost
from paceline.sweeps.trial import Trial
from paceline_learner.hardware.tuning import tuning_undone
from paceline_replay.spec import EnvSpec
from paceline_services.planning.schedule import learner_plan
from paceline_services.planning.task_facts import TaskFacts

SPEC = EnvSpec.of_square_image(1, 84, 4, "zero", True, 6)


@pytest.mark.parametrize(
    ("options", "step_seconds", "wall_seconds"),
    [
        ({}, 0.001, 984),  # The learner's 98,400 updates are the limit.
        ({}, 0.039, 2000),  # Two actors' 100,000 steps are.
        ({"serial": True}, 0.001, 984 + 200),
    ],
)
def test_a_job_holds_its_gpu_for_as_long_as_its_slowest_stage(options, step_seconds, wall_seconds):
    config = check_options("atari:Pong", {"preset": "paper", "learner.device": "cpu", **options})
    facts = TaskFacts(SPEC, 1000, None, None, step_wall_seconds=step_seconds)
    size, timed = Size(400_000, 98_400, cpus=3, gpus=1), Trial(0.01, 2e9, 5e9, 0.001)
    cost = job_cost(config, size, facts, timed)
    hours = wall_seconds / 3600
    assert (cost.gpu_hours, cost.core_hours) == pytest.approx((hours, 3 * hours))
    replay_bytes = cost.host_bytes - 2e9 - 4e8 * (not options)  # Less the learner and two actors.
    assert cost.gpu_bytes == 5e9 and 1000 < replay_bytes / 100_000 < 2500


def test_a_cpu_extrapolates_from_two_parts_of_a_large_batch(monkeypatch):
    sizes = []

    def update(_, batches, *__):
        sizes.append(len(batches["agent"].lengths))

    def timed(work, *_):
        work()
        return 0.5 + 0.01 * sizes[-1]

    monkeypatch.setattr("paceline_learner.learner.Learner.update", update)
    monkeypatch.setattr(
        "paceline_learner.hardware.tuning.prepare_device", lambda *_: torch.device("cpu")
    )
    monkeypatch.setattr(trial, "_cpu_seconds", timed)
    options = {"preset": "paper", "learner.batch_size": 768, "learner.device": "cpu"}
    found = trial.try_updates(learner_plan(check_options("atari:Pong", options)), SPEC, 1, 0)
    assert (sizes, found.update_seconds) == ([48, 96], pytest.approx(0.5 + 7.68))


@pytest.mark.parametrize("slowdown", [1, 9])
@pytest.mark.parametrize(("seconds_on_two", "expected"), [(0.006, 0.009), (0.2, 0.015)])
def test_an_estimate_counts_neither_other_programs_nor_compiling_nor_spinning(
    slowdown, seconds_on_two, expected, monkeypatch
):
    spent = [0.0]

    def update():
        usual = 0.01 if torch.get_num_threads() == 1 else seconds_on_two
        spent.append(usual * (1 + len(spent) % 2) + 10 * (len(spent) <= 2))

    clocks = SimpleNamespace(
        thread_time=lambda: sum(spent), perf_counter=lambda: slowdown * sum(spent)
    )
    monkeypatch.setattr(trial, "time", clocks)
    with tuning_undone():
        torch.set_num_threads(2)
        assert trial._cpu_seconds(update, threads=2) == pytest.approx(expected)


def test_a_dry_run_estimates_what_it_can_and_says_why_not_the_rest(tmp_path):
    (tmp_path / "sweep.yaml").write_text("""
        tasks: gym:field_envs:Robot
        stages:
          data: {command: collect, settings: {preset: smoke, episodes: 2}}
          runs: {seeds: [1, 2], settings: {preset: smoke, frames: 4M}}
    """)
    with Command("sweep", "sweep.yaml", "--dry-run", cwd=tmp_path) as command:
        lines = command.finish().stdout.splitlines()
    (row,) = [line.replace(",", "").split() for line in lines if line.startswith("runs  ")]
    jobs, update_ms, gpu_hours, core_hours, _, host_gb = map(float, row[1:])
    assert (jobs, gpu_hours) == (2, 0) and host_gb > 0.5
    # Two runs, of a million updates on two cores.
    assert core_hours >= 0.9 * 2 * 2 * update_ms * 1000 / 3600 > 0
    assert "Not estimated: 1 job of data: collect is not tried." in lines
    assert [path.name for path in tmp_path.iterdir()] == ["sweep.yaml"]
    assert paceline.sweep(tmp_path / "sweep.yaml", out=tmp_path / "out", dry_run=True).costs == {}
