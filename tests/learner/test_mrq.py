"""MR.Q's mechanisms, by their effects."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from small_learners import batches_for, make_learner, moved_by, owners
from vector_learners import ROWS, one_step, vector_learner

from paceline_learner.agents.mrq import Mrq, reward_bins, two_hot_errors
from paceline_learner.policy import Mode

SMALL = {"latent_size": 32, "model_hidden_size": 32, "action_code_size": 8, "model_steps": 1}
SMALL |= {
    "vector_encoder": "mrq",
    "target_every_updates": 20,
    "discount": 0.5,
    "action_penalty": 0.01,
}
SMALL |= {"learning_rate": 3e-3, "encoder_learning_rate": 3e-3}
STATES = torch.tensor([[0.5, 0.5], [-0.5, -0.5]])


def train_to_copy_the_state(scale, updates=600, **settings):
    """Returns a learner that was paid, times `scale`, for actions that are near the state."""
    learner = vector_learner("mrq", discrete=False, **SMALL | settings)
    for _ in range(updates):
        states, actions = STATES.repeat(ROWS // 2, 1), torch.rand(ROWS, 2) * 2 - 1
        rewards = scale * (1 - (states - actions).square().mean(1))
        mean = torch.full((ROWS,), 0.6 * scale)
        learner.update(one_step(states, actions, rewards, states, mean_absolute_reward=mean), 0, 0)
    return learner


def action_error(learner):
    return (learner.agent.acting(STATES) - STATES).abs().mean().item()


@pytest.mark.long
def test_it_learns_the_same_when_rewards_are_a_thousand_times_as_large():
    plain, large = (train_to_copy_the_state(scale) for scale in (1, 1000))
    assert max(action_error(plain), action_error(large)) < 0.2  # Doing nothing has 0.5.
    values = [learner.request_metrics().result()["q_value"] for learner in (plain, large)]
    assert values[1] == pytest.approx(1000 * values[0], rel=0.05)


def test_only_the_models_reward_loss_sees_the_rewards_size():
    plain, large = (train_to_copy_the_state(scale, 50, reward_weight=0) for scale in (1, 1024))
    assert torch.equal(plain.agent.acting(STATES), large.agent.acting(STATES))


def test_the_values_keep_their_meaning_when_the_scale_changes_and_before_any_reward():
    learner, states = vector_learner("mrq", discrete=False, **SMALL), torch.zeros(ROWS, 2)

    def train(reward, mean, updates):
        rewards, means = torch.full((ROWS,), reward), torch.full((ROWS,), mean)
        for _ in range(updates):
            actions = torch.rand(ROWS, 2) * 2 - 1
            batches = one_step(states, actions, rewards, states, mean_absolute_reward=means)
            largest = learner.update(batches, 0, 0).priorities.max()
        return learner.request_metrics().result(), largest

    metrics, largest_priority = train(0.0, 0.0, 30)
    assert metrics["reward_scale"] == 1 and largest_priority < 5  # And not 1e8.
    assert train(4.0, 4.0, 1)[0]["reward_scale"] == 4  # At once, between two target copies.
    train(4.0, 4.0, 169)
    assert train(4.0, 2.0, 20)[0]["reward_scale"] == 2
    metrics, _ = train(4.0, 2.0, 19)
    assert metrics["q_value"] == pytest.approx(4 / (1 - 0.5), rel=0.1)


@pytest.fixture
def _no_model_loss(monkeypatch):
    monkeypatch.setattr(Mrq, "_model_loss", lambda agent, _: (0 * agent.model_head.bias.sum(), {}))


@pytest.mark.usefixtures("_no_model_loss")
def test_no_gradient_of_the_critic_or_the_actor_reaches_the_encoder():
    learner = make_learner("mrq", agent_options={"weight_decay": 0, "target_every_updates": 1})
    moved = moved_by(
        learner.agent, lambda: [learner.update(batches_for(learner), 0, 0) for _ in "123"]
    )
    assert owners(moved, 2) == {
        "acting.actor",
        "critic.0",
        "critic.1",
        "target.actor",
        "target.critic",
    }


@pytest.mark.usefixtures("_no_model_loss")
def test_the_published_encoder_changes_only_with_the_targets_and_has_the_objectives_steps():
    learner = make_learner(
        "mrq", "taco", agent_options={"target_every_updates": 3, "weight_decay": 0}
    )
    published = [learner.acting_weights()]
    for _ in range(6):
        learner.update(batches_for(learner), 0, 0)
        published.append(learner.acting_weights())
    kernels = [weights["encoder.layers.0.weight"] for weights in published]
    changed = [not np.array_equal(*pair) for pair in pairwise(kernels)]
    assert changed == [False, False, True] * 2


def test_a_two_hot_target_has_the_reward_as_its_mean():
    bins, rewards = reward_bins(), torch.tensor([0, 0.1, -3.7, 500, 1e9, -1e9])
    logits = torch.zeros(6, 65, requires_grad=True)
    two_hot_errors(logits, rewards, bins).sum().backward()
    targets = 1 / 65 - logits.grad
    assert ((targets > 1e-6).sum(1) <= 2).all()
    means = (targets.where(targets > 1e-6, 0) * bins).sum(1)
    assert means.tolist() == pytest.approx(
        [0, 0.1, -3.7, 500, 22025.5, -22025.5], rel=1e-4, abs=1e-5
    )


def test_discrete_actions_are_sampled_in_evaluation_and_nearly_uniform_when_exploring():
    policy = vector_learner("mrq", discrete=True, **SMALL).agent.acting
    logits, rng = np.tile(np.log([0.8, 0.2]), (4000, 1)), np.random.default_rng(0)
    assert policy.choose_actions(logits, Mode(False, rng)).mean() == pytest.approx(0.2, abs=0.02)
    assert 0.33 < policy.choose_actions(logits, Mode(True, rng)).mean() < 0.4
