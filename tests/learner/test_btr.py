"""Beyond The Rainbow's mechanisms, by their effects."""

import numpy as np
import pytest
import torch
from small_learners import batches_for, make_learner, make_spec
from vector_learners import ROWS, one_step, vector_learner

from paceline_learner.agents.config import BtrConfig
from paceline_learner.encoders.impala import SmallSpectralImpala
from paceline_services.acting.player import Player

STATES = torch.zeros(ROWS, 2)
SMALL = {"vector_encoder": "mrq", "noisy_std": 0, "target_every_updates": 10}


def quantiles_at(learner, fractions):
    policy = learner.agent.acting
    features, at = policy.encoder(STATES[:1]), torch.tensor(fractions)[:, None]
    return policy.quantiles(features, at, list(policy.streams))[:, 0].numpy(force=True).T


def test_the_quantiles_recover_known_distributions_of_returns():
    schedule = {"learning_rate_schedule": "linear", "learning_rate_end_update": 800}
    learner = vector_learner(
        "btr", True, munchausen_weight=0, learning_rate=0.01, **SMALL | schedule
    )
    for _ in range(800):
        actions, chance = torch.randint(2, (ROWS,)), torch.rand(ROWS)
        rewards = torch.where(actions == 0, 40 * chance, -10.0 + 30 * (chance > 0.7))
        learner.update(one_step(STATES, actions, rewards), 0, 1)
    uniform, two_valued = quantiles_at(learner, [0.1, 0.3, 0.5, 0.9])
    assert uniform == pytest.approx([4, 12, 20, 36], abs=2)
    assert two_valued == pytest.approx([-10, -10, -10, 20], abs=2)


@pytest.mark.parametrize(("weight", "gap"), [(0, 0.05), (0.9, 0.5)])
def test_munchausens_term_widens_the_action_gap_by_one_over_one_less_its_weight(weight, gap):
    learner = vector_learner("btr", True, munchausen_weight=weight, learning_rate=2e-3, **SMALL)
    for _ in range(400):
        actions = torch.randint(2, (ROWS,))
        learner.update(one_step(STATES, actions, 0.05 * actions), 0, 1)
    worse, better = quantiles_at(learner, [0.25, 0.5, 0.75]).mean(1)
    assert better - worse == pytest.approx(gap, rel=0.15)


def test_actors_act_with_kernels_whose_spectral_norms_stay_near_1():
    learner = make_learner("btr", agent_options={"encoder": "btr-small", "learning_rate": 3e-3})
    for seed in range(25):
        learner.update(batches_for(learner, seed=seed), 0, 1)
    player = Player(learner.agent.config, make_spec("btr"))
    player.load(learner.acting_weights())
    layers = [layer for layer in player.policy.modules() if hasattr(layer, "parametrizations")]

    def norms(kernels):
        return np.array([torch.linalg.matrix_norm(k.flatten(1), 2).item() for k in kernels])

    assert norms(layer.weight for layer in layers) == pytest.approx([1] * 12, abs=0.12)
    assert abs(norms(x.parametrizations.weight.original for x in layers) - 1).max() > 0.2
    images = batches_for(learner)["agent"].states[0]
    assert torch.equal(player.policy(images), learner.agent.acting.eval()(images))


def test_epsilon_decays_exponentially_and_ends_after_half_of_the_run():
    config = BtrConfig().fitted_to_run("train", 778_000)
    assert config.epsilon_at(True, 2_000_000, 28_000) == pytest.approx(0.374, abs=1e-3)
    assert config.epsilon_at(True, 25_000_000, 389_000) == pytest.approx(0.01, abs=1e-4)
    assert config.epsilon_at(True, 25_000_064, 389_001) == 0
    assert [config.epsilon_at(False, 0, updates) for updates in (400_000, 500_000)] == [0.01, 0]


@pytest.mark.parametrize("side", [20, 84, 100])
def test_the_pooling_that_is_exported_is_the_adaptive_one(side, monkeypatch):
    encoder, images = SmallSpectralImpala((1, side, 60)).eval(), torch.rand(2, 1, side, 60)
    expected = encoder(images)
    monkeypatch.setattr(torch.compiler, "is_exporting", lambda: True)
    assert torch.equal(encoder(images), expected)
