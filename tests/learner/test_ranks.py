"""Several learners, each in a process with its part of a batch, against one with all of it."""

import re

import pytest
import rank_faults
import rank_updates
import torch
from rank_processes import run_ranks

# These are measured on the first rank's rows alone.
SAMPLED = "^(feature_|distinct_|chance/)|dormant_share|action_(share|std)"


@pytest.mark.parametrize("size", [2, pytest.param(3, marks=pytest.mark.long)])
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_ranks_make_the_update_that_one_learner_would(size, device, tmp_path):
    if device == "cuda" and torch.cuda.device_count() < size:
        pytest.skip(f"needs {size} GPUs")
    results = run_ranks(tmp_path, size, device, rank_updates)
    assert len({result["drifted"] for result in results}) == 1
    for case in rank_updates.CASES:
        changes, metrics, priorities = rank_updates.updated(case, device=device)
        first, found, _ = results[0][case]
        found = {name: value for name, value in found.items() if not re.search(SAMPLED, name)}
        largest = max(change.abs().max().item() for change in changes.values())
        assert largest > 1e-5, case
        for name, change in changes.items():
            allowed = 2e-7 + 0.01 * change.abs().max().item()
            assert (first[name] - change.cpu()).abs().max() <= allowed, (case, name)
            assert all(torch.equal(first[name], other[case][0][name]) for other in results), (
                case,
                name,
            )
        assert found == pytest.approx(
            {name: metrics[name] for name in found}, rel=1e-3, abs=1e-5
        ), case
        joined = torch.cat([result[case][2] for result in results])
        assert torch.allclose(joined, priorities.cpu(), 1e-3, 1e-5), case


def test_when_the_fast_path_fails_on_one_rank_all_fall_back_together(tmp_path, capfd):
    first, second = run_ranks(tmp_path, 2, "cpu", rank_faults)
    assert first == second
    assert {fault: path for fault, (path, _) in first.items()} == {
        "none": "compiled and captured",
        "failing_at_once": "eager",
        "failing_after_a_message": "eager",
        "failing_in_the_backward_pass": "eager",
        "sending_one_more_message": "eager",
        "compiler alone": "captured",
        "failing_capture": "compiled",
        "wrong_capture": "compiled",
    }
    assert len({weights for _, weights in first.values()}) == 1  # No trial left a trace.
    warnings = capfd.readouterr().err
    assert "it failed on learner 1" in warnings and "the same messages" in warnings
