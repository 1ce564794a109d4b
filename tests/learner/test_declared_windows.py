"""Each agent and objective reads the window that it declares: no less, and no more."""

from dataclasses import replace

import pytest
from small_learners import cut_to, make_batch, make_learner, make_plan

from paceline_learner.agents.registry import AGENTS
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.batch import Window

WHOLE = Window(tuple(range(10)), 9, nearby=(3, 5), past_states=1)
# Returns both shorter and longer than an objective's own three steps.
CASES = [
    (agent, "none", 2) for agent in AGENTS if agent not in ("none", "r2d2")
]  # Its are sequences.
CASES += [("none", aux, 2) for aux in list(OBJECTIVES)[1:]] + [("none", "taco", 5)]


@pytest.mark.parametrize(("agent", "aux", "n_step"), CASES)
def test_the_window_is_enough_and_each_of_its_states_counts(agent, aux, n_step):
    def metrics(batch):
        learner = make_learner(agent, aux, agent_options={"n_step": n_step})
        learner.update({"agent": batch}, 0, 1)
        return learner.request_metrics().result()

    window = make_plan(agent, aux, {"n_step": n_step}).requests(1)["agent"].window
    whole = make_batch(agent, lengths=(9, 9, 9, 4, 2, 1), window=WHOLE)
    declared = cut_to(window, whole)
    expected = metrics(declared)
    assert metrics(whole) == pytest.approx(expected, rel=1e-6)
    for key, images in declared.states.items():
        assert metrics(replace(declared, states=declared.states | {key: ~images})) != expected, key
