"""A run fits its GPU, or is refused at the start with the size that it needs."""

import logging
import re
from dataclasses import replace

import pytest
import torch
from paper_settings import CASES, CHEETAH, PONG, budget_of
from runs import assert_orderly
from standin_gpu.state import SIZE_VARIABLE

import paceline
from paceline_learner.footprint import measure_footprint
from paceline_learner.hardware.gpu_share import CONTEXT_BYTES
from paceline_learner.learner import Learner
from paceline_learner.random_batches import random_batch
from paceline_services.learning.batch_source import spare_bytes
from paceline_services.planning.gpu_budget import MOST_BATCHES

GB = 10**9
DRQV2, PREMIER_TACO = (
    ("train", CHEETAH, "drqv2", "none"),
    ("pretrain", CHEETAH, "none", "premier-taco"),
)
QUICK = [DRQV2, PREMIER_TACO, ("train", PONG, "rainbow", "simtpr")]


def needed_gb(refusal):
    return float(re.search(r"needs about ([\d.]+) GB", str(refusal.value))[1])


def observations_bytes(budget):
    """Returns the size of one update's observations, from tensors in replay's shapes."""
    requests, meta = budget.learner.requests(1).values(), torch.device("meta")
    schema = budget.learner.schema(budget.spec)
    batches = [random_batch(budget.spec, request, meta, schema) for request in requests]
    return sum(t.nbytes for batch in batches for t in batch.tensors() if t.dim() >= 4)


@pytest.mark.parametrize(
    "case",
    [pytest.param(c, marks=[] if c in QUICK else [pytest.mark.long]) for c in CASES],
    ids=str,
)
def test_a_paper_setting_fits_or_is_refused_with_its_size(case, caplog):
    with caplog.at_level(logging.INFO, "paceline_learner.footprint"):
        budget = budget_of(*case)
    assert "known" not in caplog.text
    footprint, least = budget.footprint, sum(budget.least_bytes.values())
    for gpu_bytes in (12 * GB, 24 * GB, 80 * GB):
        if least > gpu_bytes:
            with pytest.raises(paceline.InputError, match=r"lower \w+\.batch_size") as refusal:
                budget.require_fit(gpu_bytes)
            budget.require_fit(int(needed_gb(refusal) * GB))
            continue
        budget.require_fit(gpu_bytes)
        learning = CONTEXT_BYTES + footprint.state_bytes + footprint.update_bytes
        limits, cache_bytes = budget.divide(gpu_bytes - learning)
        batches = (limits.in_flight + limits.ahead + 1) * observations_bytes(budget)
        assert learning + batches + cache_bytes + footprint.policy_bytes < gpu_bytes


def test_large_batches_are_held_in_fewer_numbers_before_the_cache_gets_the_rest():
    drqv2, large = budget_of(*DRQV2), budget_of(*PREMIER_TACO)
    limits, cache_bytes = drqv2.divide(76 * GB)
    assert limits == MOST_BATCHES and cache_bytes > 24 * GB  # All of a million frames.
    assert 2 < drqv2.divide(9 * GB)[0].ahead < 32
    assert large.divide(5 * GB) == (large.fewest, 0)
    with pytest.raises(paceline.InputError, match="for an update"):
        large.require_fit(12 * GB)
    large.require_fit(24 * GB)


@pytest.mark.parametrize(
    ("settings", "cache_gb", "words"),
    [
        ({"learner.gpu_share": 0.02}, 0, r"leaves the learner 1\.6 GB. Give the run a larger"),
        ({"learner.gpu_share": 0.05, "actor.inference": "server"}, 0, r"the learner 2\.0 GB"),
        ({}, 79, r"79\.0 GB for learner.frame_cache_gb.*lower learner.frame_cache_gb"),
        ({"eval.device": "cuda", "eval.workers": 80}, 0, "GB for evaluators"),
    ],
)
def test_all_that_shares_the_gpu_is_counted(settings, cache_gb, words):
    budget = replace(budget_of(*DRQV2, **settings), asked_cache_bytes=cache_gb * GB)
    with pytest.raises(paceline.InputError, match=words):
        budget.require_fit(80 * GB)


@pytest.mark.parametrize(
    ("share", "free_gb", "spare_gb"), [(1, 70, 70), (0.25, 70, 15), (0.25, 5, 5), (0.05, 70, 0)]
)
def test_only_what_is_left_of_the_share_is_spare(share, free_gb, spare_gb, monkeypatch):
    """Of a quarter of 80 GB, CUDA has 1 GB and the update 4."""
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (free_gb * GB, 80 * GB))
    monkeypatch.setattr(torch.cuda, "memory_reserved", lambda _: 4 * GB)
    assert spare_bytes(torch.device("cuda"), share) == spare_gb * GB


@pytest.mark.standin
@pytest.mark.parametrize("case", [DRQV2, ("train", PONG, "spr", "none")], ids=str)
def test_the_footprint_is_what_real_updates_allocate(case):
    eager = {"learner.batch_size": 16, "learner.compile": False, "learner.cuda_graph": False}
    budget, gpu = budget_of(*case, **eager), torch.device("cuda", 0)
    batch = random_batch(budget.spec, budget.learner.requests(1)["agent"], gpu)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    learner = Learner(budget.learner, budget.spec, gpu, 0)
    for _ in range(2):
        learner.update({"agent": batch}, 0, 1)
    footprint = measure_footprint(budget.learner, budget.spec)
    expected = torch.cuda.max_memory_allocated() - before
    assert footprint.state_bytes + footprint.update_bytes == pytest.approx(expected, rel=0.05)


@pytest.mark.standin
def test_a_refused_run_leaves_nothing_and_runs_on_a_gpu_of_the_size_that_it_named(
    tmp_path, monkeypatch, no_pictures
):
    options = {"preset": "smoke", "serial": True, "frames": 200, "eval.video": False}
    options |= {"learner.device": "cuda", "env.size": 24, "out": tmp_path / "run"}
    monkeypatch.setenv(SIZE_VARIABLE, "1.1")
    with pytest.raises(paceline.InputError, match=r"The GPU has 1\.1 GB") as refusal:
        paceline.train("gym:toy_envs:Centre-v0", **options)
    assert not (tmp_path / "run").exists()
    monkeypatch.setenv(SIZE_VARIABLE, str(needed_gb(refusal)))
    paceline.train("gym:toy_envs:Centre-v0", **options)
    assert assert_orderly(tmp_path / "run", [200])["update_path"] == "compiled and captured"
