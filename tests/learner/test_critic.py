"""The critic that DrQ-v2 and SAC share, and the settings that make their updates small."""

import numpy as np
import pytest
import torch
from scipy import stats
from small_learners import batches_for, make_learner, moved_by, owners
from vector_learners import ROWS, one_step, vector_learner

from paceline_learner.agents.critic import Histogram
from paceline_learner.diagnostics.clipping import CLIPPED_SHARE

AGENTS = ["drqv2", "sac"]


def test_a_histograms_loss_is_the_cross_entropy_with_a_gaussians_mass_in_each_bin():
    histogram, targets = Histogram(15, 0, 20), torch.tensor([0, 7.3, 20, 500])
    assert histogram.atoms.tolist() == list(range(-4, 25, 2))
    outputs = torch.randn(4, 30, generator=torch.Generator().manual_seed(0))
    edges = [-np.inf, *range(-3, 24, 2), np.inf]
    masses = np.diff([stats.norm(mean, 1.5).cdf(edges) for mean in (0, 7.3, 20, 20)])
    expected = -(masses[:, None] * histogram.logits(outputs).log_softmax(2).numpy()).sum(2)
    assert histogram.losses(outputs, targets).numpy() == pytest.approx(expected, rel=1e-5)
    assert histogram.clipped_share(targets) == 0.25


@pytest.mark.parametrize("ends", [(0, 200), (-20, 20), (-1000, 10)])
def test_an_untrained_histogram_gives_a_value_near_0_whatever_its_range(ends):
    value = Histogram(51, *ends).values(torch.zeros(1, 51)).item()
    assert abs(value) < (ends[1] - ends[0]) / 100


@pytest.mark.parametrize("agent", AGENTS)
def test_a_histogram_learns_values_that_lie_between_its_atoms_and_at_its_ends(agent):
    options = {"atoms": 15, "value_min": 0, "value_max": 20, "critics": 1, "discount": 0}
    learner = vector_learner(agent, False, learning_rate=1e-2, vector_encoder="raw", **options)
    rewards = torch.tensor([0, 0.7, 13.1, 20]).repeat(ROWS // 4)
    states, actions = torch.stack([rewards / 10 - 1, rewards.sin()], 1), torch.zeros(ROWS, 2)
    for _ in range(250):
        step = learner.update(one_step(states, actions, rewards), 0, 1)
    assert step.priorities.max() < 0.15 and step.metrics[CLIPPED_SHARE] == 0
    step = learner.update(one_step(states, actions, 2 * rewards), 0, 1)
    assert step.metrics[CLIPPED_SHARE] == 0.5


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize(("pessimistic", "expected"), [(True, 1), (False, 3)])
def test_a_value_is_the_least_or_the_mean_of_the_heads(agent, pessimistic, expected):
    learner = make_learner(agent, agent_options={"critics": 3, "pessimistic": pessimistic})
    critic = learner.agent.critic.requires_grad_(False)
    for head, value in zip(critic.heads, (2, 1, 6), strict=True):
        head[-1].weight.zero_()
        head[-1].bias.fill_(value)
    features = torch.randn(2, learner.encoder.feature_size)
    assert critic.value(features, torch.zeros(2, 4)).tolist() == [expected] * 2


def test_drqv2s_actor_steps_in_one_of_so_many_updates_and_reports_its_last_loss():
    learner = make_learner("drqv2", agent_options={"actor_every_updates": 3})
    batches, losses = batches_for(learner), []

    def update():
        losses.append(learner.update(batches, 0, 1).metrics["loss/actor"].item())

    stepped = ["acting.actor" in owners(moved_by(learner.agent, update), 2) for _ in range(4)]
    assert stepped == [True, False, False, True]
    assert losses[0] == losses[1] == losses[2] != losses[3]


@pytest.mark.parametrize(("one_encoder", "passes"), [(False, 4), (True, 2)])
def test_sac_with_one_encoder_encodes_each_state_once(one_encoder, passes):
    learner, seen = make_learner("sac", agent_options={"one_encoder": one_encoder}), []
    for encoder in (m for m in learner.modules.modules() if type(m) is type(learner.encoder)):
        encoder.register_forward_hook(lambda *_: seen.append(1))
    learner.update({"agent": batches_for(learner)["agent"]}, 0, 1)
    assert len(seen) == passes
