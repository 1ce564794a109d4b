"""How many launches the host makes for each update, outside the captured graph."""

import pytest
import torch
from small_learners import replaying
from torch.utils._python_dispatch import TorchDispatchMode

from paceline.bench.learners import CHEETAH, MS_PACMAN
from paceline.settings.resolve import Layer, UserSettings
from paceline_learner import acceleration
from paceline_learner.random_batches import random_batch
from paceline_services.learning.batch_source import Drawn
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import TaskFacts
from paceline_services.rehearsal.choice import make_learner_parts

MOST_CALLS = 8
# The dispatcher sees neither the graph's launch, nor the event that follows it, nor either of
# the wait for a new draw and the two events that time an update now and then.
UNSEEN_CALLS = 3


def is_one_launch(targets, sources):
    """Whether CUDA's `_foreach_copy_` takes its fast path, and does not copy tensor by tensor."""
    is_one_type = len({tensor.dtype for tensor in (*targets, *sources)}) == 1
    return is_one_type and [t.stride() for t in targets] == [s.stride() for s in sources]


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        launches = int(not operation.is_view)
        if operation is torch.ops.aten._foreach_copy_.default and not is_one_launch(*arguments[:2]):
            launches = len(arguments[0])
        self.names += [str(operation)] * launches
        return operation(*arguments, **options or {})


def calls_of_updates(task, settings, device):
    spec = MS_PACMAN if task.startswith("atari") else CHEETAH
    own = {"task": task, "preset": "paper", "learner.device": device, "learner.compile": False}
    own |= {"learner.batch_size": 4, "agent.hidden_size": 16, "replay.capacity": 10_000}
    config = UserSettings(Layer(None, own | settings)).resolve(spec.discrete)
    plan = RunPlan.build(config, TaskFacts(spec, 99, None, None), 10**11)
    (updater, _), counted = make_learner_parts(plan.for_learning, None, 0, 1), []
    requests = plan.learner.requests(1)
    batches = {name: random_batch(spec, asked, updater.device) for name, asked in requests.items()}
    updater.update(drawn := Drawn(batches, None, None, 0), 0)
    for _ in range(4):
        with Calls() as calls:
            updater.update(drawn, 0)
        counted.append(calls.names)
    return updater.learner.update_path, counted


CASES = [
    ("dmc:cheetah_run", {}),
    ("dmc:cheetah_run", {"aux.name": "taco"}),
    ("atari:MsPacman", {"agent.target_every_updates": 2}),
    ("atari:MsPacman", {"agent.name": "spr"}),
]


@pytest.mark.gpu
@pytest.mark.parametrize(("task", "settings"), CASES)
def test_an_update_takes_the_host_eight_launches_at_most(task, settings):
    path, counted = calls_of_updates(task, settings, "cuda")
    assert path == "captured"
    for names in counted:
        assert 0 < len(names) <= MOST_CALLS - UNSEEN_CALLS, names


@pytest.mark.parametrize(("task", "settings"), [CASES[0], CASES[2]])
def test_a_rehearsal_makes_the_calls_that_a_captured_update_does(task, settings, monkeypatch):
    simulated = settings | {"learner.simulated_update_seconds": 1e-6}
    monkeypatch.setattr(acceleration, "capture_for", lambda _: replaying)
    real = calls_of_updates(task, settings, "cpu")[1]
    assert calls_of_updates(task, simulated, "cpu") == ("simulated", real)


def test_a_rehearsal_runs_where_observations_are_normalised():
    task, settings = CASES[0]
    settings = settings | {
        "learner.simulated_update_seconds": 1e-6,
        "agent.normalise_observations": True,
    }
    assert calls_of_updates(task, settings, "cpu")[0] == "simulated"
