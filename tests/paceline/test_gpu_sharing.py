"""Several runs of a sweep on one GPU. The GPUs here are names and sizes: nothing runs on them."""

import sys
from dataclasses import replace

import pytest
from runs import Command, wait_until

import paceline
from paceline.bench.learners import MS_PACMAN
from paceline.runs.training import check_options
from paceline.sweeps import cost
from paceline.sweeps.trial import Trial
from paceline_services.distributed.starting.job_pools import JobRequest, LocalPool
from paceline_services.planning.task_facts import TaskFacts
from paceline_services.system import machine

TRIAL = Trial(0.0005, 2e9, 5e8, forward_seconds=0.002, gpu_total_bytes=80e9)
SWEEP = "{tasks: 'atari:Pong', seeds: [1, 2], settings: {learner.device: cuda, preset: paper}}"


@pytest.fixture
def dry_run(tmp_path, monkeypatch):
    """A dry run on a machine with one GPU of 80 GB. It gives a job's size and its cost."""
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    facts = TaskFacts(MS_PACMAN, 500, None, None, step_wall_seconds=0.001)
    monkeypatch.setattr(cost, "probe_in_child", lambda *_: facts)
    monkeypatch.setattr(machine, "gpu_ids", lambda: ["0"])

    def run(trial=TRIAL, cores=16, memory_gb=128, **options):
        monkeypatch.setattr(cost, "run_trial", lambda *_: trial)
        monkeypatch.setattr(machine, "core_count", lambda: cores)
        monkeypatch.setattr(machine, "memory_bytes", lambda: memory_gb * 10**9)
        file, out = tmp_path / "sweep.yaml", tmp_path / "out"
        sweep = paceline.sweep(file, out=out, dry_run=True, trial=True, **options)
        name = next(iter(sweep.sizes))
        return sweep.sizes[name], sweep.costs["train"][name]

    return run


def test_a_run_gets_its_share_of_the_gpu_and_of_the_cores(dry_run):
    whole, quarter = dry_run()[0], dry_run(runs_per_gpu="4")[0]
    assert (whole.gpus, whole.cpus, quarter.gpus, quarter.cpus) == (1, 16, 0.25, 4)
    assert quarter.settings.items() >= {"learner.gpu_share": 0.25, "actor.core_budget": 4}.items()
    assert dry_run(runs_per_gpu=16, actors=2)[0].cpus == 1
    assert dry_run(**{"learner.gpu_share": 0.5})[0].gpus == 0.5


def test_the_cost_counts_the_sharing(dry_run):
    """A run's 98,400 updates take its GPU 49.2 s, and its 100,000 steps take one actor 300 s."""
    alone, shared, full = (dry_run(runs_per_gpu=n, actors=1)[1] for n in (1, 4, 8))
    assert [3600 * c.gpu_hours for c in (alone, shared, full)] == pytest.approx([300, 75, 49.2])
    assert [3600 * c.wall_hours for c in (alone, shared, full)] == pytest.approx([300, 300, 393.6])


@pytest.mark.parametrize(
    ("machine", "runs"),
    [
        ({}, 8),
        ({"cores": 6}, 3),
        ({"memory_gb": 16}, 4),
        ({"trial": replace(TRIAL, gpu_bytes=2e10)}, 2),
        ({"trial": replace(TRIAL, gpu_bytes=7e10)}, 1),
        ({"learner.gpu_share": 0.5}, 2),
        (
            {
                "trial": replace(TRIAL, gpu_bytes=1e8, gpu_total_bytes=6e9),
                "learner.frame_cache_gb": 0,
            },
            3,
        ),
    ],
)
def test_auto_packs_as_many_as_cores_and_both_memories_allow(machine, runs, dry_run):
    assert dry_run(runs_per_gpu="auto", **machine)[0].gpus == 1 / runs


@pytest.mark.parametrize("given", [0, "two", 2.5, 101])
def test_a_count_that_cannot_be_is_refused(given, dry_run):
    with pytest.raises(paceline.InputError, match="runs_per_gpu"):
        dry_run(runs_per_gpu=given)


def test_runs_that_would_not_fit_in_their_share_of_the_memory_are_refused(dry_run):
    with pytest.raises(paceline.InputError, match=r"seed-1: replay.capacity.*gpu_share=0.01"):
        dry_run(runs_per_gpu=100, memory_gb=2)


def test_what_a_run_decides_by_timing_is_fixed_on_a_shared_gpu():
    alone, shared = (
        check_options("atari:Pong", {"learner.device": "cuda", "learner.gpu_share": share})
        for share in (1, 0.5)
    )
    assert (alone.evaluation_device, shared.evaluation_device) == ("auto", "cpu")


def test_shares_are_packed_onto_gpus_and_a_job_that_fails_leaves_its_neighbours(tmp_path):
    program = """if True:
        import os, sys, time
        print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
        while not os.path.exists(sys.argv[1]): time.sleep(0.02)
        sys.exit(int(open(sys.argv[1]).read() or 1))
    """
    pool = LocalPool(cpus=16, gpus=["5", "7"])

    def start(name, gpus=1 / 3):
        return pool.start(
            JobRequest(["-c", program, f"{tmp_path}/{name}.end"], tmp_path / name, 1, gpus)
        )

    def end(name, code):
        (tmp_path / "code").write_text(str(code))
        (tmp_path / "code").rename(tmp_path / f"{name}.end")
        wait_until(lambda: jobs[name].poll() == code, f"job {name}")

    jobs = {name: start(name) for name in "abcdef"}
    refused = [start("seventh")]
    end("b", 1)
    refused.append(start("whole", 1))
    jobs["g"] = start("g")
    for name in "acdefg":
        end(name, 0)
    assert refused == [None, None]
    assert "".join((tmp_path / name).read_text().strip() for name in "abcdefg") == "5757577"


def test_a_cluster_packs_shares_and_sizes_jobs_by_its_own_nodes(tmp_path):
    """Ray is told of a GPU that is not there. It hands out shares of one all the same."""
    program = """if True:
        import pathlib, sys, time, paceline
        from paceline_services.distributed.starting import runtime
        from paceline_services.distributed.starting.job_pools import JobRequest, open_pool
        start = runtime._init
        runtime._init = lambda **options: start(**options | {"num_gpus": 1, "num_cpus": 12})
        folder = pathlib.Path(sys.argv[1])
        job = "import os, sys, time\\nprint(os.environ['CUDA_VISIBLE_DEVICES'], flush=True)\\n"
        job += "while len(os.listdir(sys.argv[1])) < 6: time.sleep(0.05)"
        with paceline.local_ray(), open_pool(folder, None, "auto") as pool:
            options = {"dry_run": True, "runs_per_gpu": 6, "address": "auto"}
            sizes = paceline.sweep(folder / "sweep.yaml", out=folder / "out", **options).sizes
            (size, _), jobs = sizes.values(), []
            while len(jobs) < 6 or any(started.poll() is None for started in jobs):
                log = folder / "logs" / str(len(jobs))
                order = JobRequest(["-c", job, str(log.parent)], log, size.cpus, size.gpus)
                jobs += filter(None, [len(jobs) < 6 and pool.start(order)])
                time.sleep(0.02 * sum(started.poll() is None for started in jobs))
        print(size.cpus)
    """
    (tmp_path / "sweep.yaml").write_text(SWEEP)
    with Command("-c", program, tmp_path, program=[sys.executable]) as command:
        assert command.finish().stdout == "2\n"
    assert [log.read_text() for log in (tmp_path / "logs").iterdir()] == ["0\n"] * 6
