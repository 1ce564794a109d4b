"""SAC's mechanisms, by their effects."""

from functools import partial

import numpy as np
import pytest
import torch
from scipy import stats
from small_learners import batches_for, make_learner, moved_by, owners
from vector_learners import ROWS, one_step, vector_learner

from paceline_learner.agents.sac import squashed_sample
from paceline_learner.policy import Mode

SMALL = {"vector_encoder": "raw", "learning_rate": 3e-3, "temperature_learning_rate": 0.03}
SMALL |= {"log_std_min": -3, "log_std_max": 1}  # Then it starts near both targets.


@pytest.mark.parametrize(
    ("asked", "expected"), [(None, -2), pytest.param(0.5, 0.5, marks=pytest.mark.long)]
)
def test_the_entropy_of_what_actors_do_reaches_its_target(asked, expected):
    learner = vector_learner("sac", False, target_entropy=asked, actor_every_updates=1, **SMALL)
    states = torch.zeros(ROWS, 2)
    for _ in range(800):
        actions = torch.rand(ROWS, 2) * 2 - 1
        learner.update(one_step(states, actions, -(actions - 0.3).square().sum(1)), 0, 1)
    policy, mode = learner.agent.acting, Mode(True, np.random.default_rng(0))
    output = policy(torch.zeros(4000, 2)).numpy(force=True)
    measured = stats.differential_entropy(policy.choose_actions(output, mode)).sum()
    assert measured == pytest.approx(expected, abs=0.2)
    assert policy.choose_actions(output, Mode())[0] == pytest.approx([0.3, 0.3], abs=0.15)


def test_a_saturated_action_has_a_finite_density():
    actions, log_density = squashed_sample(torch.full((4, 1), 30.0), torch.full((4, 1), -5.0))
    assert (actions == 1).all() and log_density.isfinite().all()


def test_an_actors_step_that_a_gpu_computes_and_leaves_out_changes_nothing():
    learner = make_learner("sac")
    learner.update(batches := batches_for(learner), 0, 1)
    before, view = learner.state(), batches["agent"].states[0]
    losses = partial(learner.agent._actor_losses, view, None)
    learner.agent._minimise(losses, is_due=torch.tensor(False))
    changed = {
        name for name, now in learner.state().items() if not np.array_equal(now, before[name])
    }
    assert changed == {"random/cpu"}
    moved = moved_by(learner.agent, lambda: learner.agent._minimise(losses, torch.tensor(True)))
    assert owners(moved, 2) == {"acting.actor", "log_temperature"}


def test_shifts_with_as_large_a_crop_show_the_encoder_no_padding(monkeypatch):
    learner = make_learner("sac", agent_options={"crop_pixels": 2, "shift_pixels": 2})
    seen, image = [], torch.arange(400).view(20, 20).to(torch.uint8)
    monkeypatch.setattr(
        learner.encoder.layers, "encode_padded", lambda x, *_: seen.append(x) or 1 / 0
    )
    with pytest.raises(ZeroDivisionError):
        learner.encoder(learner.agent.augment(image.expand(400, 2, 20, 20)))
    crops = {image[y : y + 16, x : x + 16].numpy().tobytes() for y in range(5) for x in range(5)}
    assert {crop[0].numpy().tobytes() for crop in seen[0]} == crops


@pytest.mark.parametrize("agent", ["sac", "spr", "bbf"])
def test_a_target_that_follows_the_weights_standardises_vectors_as_they_do(agent):
    settings = {"target_rate": 1, "target_every_updates": 1}
    settings |= {} if agent == "sac" else {"predicted_steps": 1}
    settings |= {"n_step_end": 1, "acts_with_target": True} if agent == "bbf" else {}
    learner, states = vector_learner(agent, agent != "sac", **settings), 1000 + torch.randn(ROWS, 2)
    actions = torch.rand(ROWS, 2) if agent == "sac" else torch.randint(2, (ROWS,))
    learner.update(one_step(states, actions, torch.rand(ROWS), states), 0, 1)
    target = learner.agent.target if agent == "sac" else learner.agent.networks.target
    with torch.no_grad():
        torch.testing.assert_close(target.encoder(states), learner.encoder(states))
