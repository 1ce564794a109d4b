"""The tracebacks are real, and pass through one wrapper as an environment's do."""

import traceback

import pytest

from paceline_base.errors import RunFailedError
from paceline_services.distributed.supervising.restart_policy import RestartPolicy
from paceline_services.planning.config import RecoveryConfig


def fail(error):
    raise error


def in_physics(error):
    fail(error)


def in_rendering(error):
    fail(error)


def trace_of(place, error):
    try:
        try:
            place(error)
        except Exception as cause:
            raise RuntimeError(f"The environment raised: {cause}") from cause
    except RuntimeError:
        return traceback.format_exc()


def test_the_third_of_one_error_ends_the_run_with_the_first_traceback():
    policy = RestartPolicy(RecoveryConfig())
    policy.note("actor 0", "", trace_of(in_physics, ValueError("joint 1")), 1)
    policy.note("actor 0", "", trace_of(in_rendering, ValueError("another place")), 2)
    policy.note("actor 0", "", trace_of(in_physics, KeyError("another type")), 3)
    policy.note("actor 1", "", trace_of(in_physics, ValueError("joint 2")), 4)
    with pytest.raises(RunFailedError, match=r"(?s)3 times.*first traceback.*Error: joint 1"):
        policy.note("actor 2", "", trace_of(in_physics, ValueError("joint 3")), 5)


@pytest.mark.parametrize("trace", [None, trace_of(in_physics, ValueError())], ids=["kill", "error"])
@pytest.mark.parametrize(
    ("gap_seconds", "progresses", "forgiven"), [(3600, True, 9), (3600, False, 2), (60, True, 2)]
)
def test_faults_are_forgiven_only_if_they_are_rare_and_the_run_progresses(
    trace, gap_seconds, progresses, forgiven, monkeypatch
):
    policy, survived = RestartPolicy(RecoveryConfig(max_deaths=99 if trace else 3)), 0
    for number in range(9):
        monkeypatch.setattr("time.monotonic", lambda number=number: gap_seconds * number)
        try:
            policy.note("learner", "it failed", trace, number * progresses)
        except RunFailedError:
            break
        survived += 1
    assert survived == forgiven
