import os
from contextlib import nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from paceline_base.process import mark_as_started_by_paceline

LONG_TEST_SECONDS = 1800  # Only to catch a hang: a busy core takes ten minutes over some.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ.setdefault("OMP_NUM_THREADS", "1")
mark_as_started_by_paceline()  # The tests then run with the allocator that the command has.


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    """Child processes find the toy environments, and nothing is written to the user's home."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        for folder in (Path(__file__).parent / "support", Path(__file__).parents[1] / "examples"):
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield


@pytest.hookimpl(trylast=True)  # After `-m` and `-k` have chosen the tests.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("long"):
            item.add_marker(pytest.mark.timeout(LONG_TEST_SECONDS))
    if workers := int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 0)):
        items[:] = _with_slow_tests_first(items, workers)


def _with_slow_tests_first(items, workers):
    """xdist gives each worker an equal stretch of the list. Each stretch begins with its share of
    the slow tests, or one worker would still be at them when the others have nothing left."""
    slow = [item for item in items if item.get_closest_marker("slow")]
    ordered = [item for item in items if not item.get_closest_marker("slow")]
    start = 0
    for worker in range(workers):
        ordered[start:start] = slow[worker::workers]
        start += (len(items) - start) // (workers - worker)
    return ordered


@pytest.fixture(autouse=True)
def _long_tests_wait_longer(request, monkeypatch):
    if request.node.get_closest_marker("long"):
        monkeypatch.setattr("runs.Command.exit_seconds", LONG_TEST_SECONDS - 40)


@pytest.fixture(autouse=True)
def _gpu(request, tmp_path_factory):
    """A test that is marked `gpu` gets the machine's, or else the stand-in."""
    is_of_standin = request.node.get_closest_marker("standin")
    if not (is_of_standin or request.node.get_closest_marker("gpu")):
        yield
        return
    import torch
    from standin_gpu.session import standing_in

    from paceline_learner.hardware.tuning import tuning_undone

    has_gpu = torch.cuda.is_available() and not is_of_standin
    hazards_file = tmp_path_factory.mktemp("gpu") / "hazards"
    with nullcontext() if has_gpu else standing_in(hazards_file), tuning_undone():
        # TF32 rounds by more than comparisons allow. A whole run turns it on again.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        yield


@pytest.fixture
def no_pictures(monkeypatch):
    """Runs and reports in this process draw nothing, which would take most of a tiny one's time."""
    for name in (
        "reports.report._plots",
        "reports.for_print.draw_figures",
        "diagnosis.page.training_plots",
    ):
        monkeypatch.setattr(f"paceline.{name}", lambda *arguments: {})
    monkeypatch.setattr("paceline.runs.launching.draw_curve", lambda *arguments: b"curve")
