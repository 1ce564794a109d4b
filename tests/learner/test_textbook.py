"""The tuned updates against the textbook ones: same weights, batch and draws, at paper sizes."""

import pytest
import torch
from textbook_agents import TextbookBbf, TextbookDrm, TextbookSpr
from twins import Twins, assert_same_losses, channel_major, seeded

from paceline.bench.learners import CHEETAH, MS_PACMAN, paper_plan
from paceline.bench.textbook.drqv2 import TextbookDrQV2
from paceline.bench.textbook.rainbow import NoisyLayer, TextbookRainbow
from paceline.bench.textbook.simtpr import TextbookSimTpr
from paceline_learner.learner import Learner
from paceline_learner.random_batches import random_batch

CPU = torch.device("cpu")


@pytest.mark.parametrize("aux", ["none", "taco"])
def test_drqv2(aux):
    plan = paper_plan(CHEETAH, aux, {"learner.batch_size": 32})
    learner, textbook = Learner(plan, CHEETAH, CPU, 0), TextbookDrQV2(9, 6, aux == "taco", CPU)
    twins = Twins(learner, learner.modules, textbook)
    batch = random_batch(CHEETAH, plan.requests(1)["agent"], CPU)
    seeded(learner.update, {"agent": batch}, 250_000, 1)
    arguments = (batch.states[0], batch.actions, batch.rewards, batch.states[3], 0.55)
    assert_same_losses(learner.request_metrics().result(), seeded(textbook.update, *arguments))
    twins.assert_same_gradients(5e-3)
    for ours, theirs in zip(
        learner.agent.target_critic.parameters(), textbook.target.parameters(), strict=True
    ):
        torch.testing.assert_close(channel_major(ours), theirs, atol=3e-6, rtol=1e-5)


@pytest.fixture
def _noise_in_our_column_order(monkeypatch):
    def resample_in_our_column_order(layer, resample=NoisyLayer.resample):
        resample(layer)
        layer.weight_noise.copy_(channel_major(layer.weight_noise))

    monkeypatch.setattr(NoisyLayer, "resample", resample_in_our_column_order)


@pytest.mark.usefixtures("_noise_in_our_column_order")
def test_rainbow():
    plan = paper_plan(MS_PACMAN, "none", {})
    learner, textbook = Learner(plan, MS_PACMAN, CPU, 1), TextbookRainbow(4, 9, CPU)
    twins = Twins(learner, learner.modules, textbook)
    learner.updates = 1  # So the target is not copied, and differs from the online network.
    batch = random_batch(MS_PACMAN, plan.requests(1)["agent"], CPU)
    batch.terminal[:5] = True
    weights = batch.probabilities**-0.4
    priorities = seeded(learner.update, {"agent": batch}, 0, 0.4).priorities
    arguments = (batch.states[0], batch.actions[:, 0], batch.rewards, batch.states[20])
    loss, cross_entropy = seeded(
        textbook.update, *arguments, batch.terminal, (weights / weights.max()).float()
    )
    assert_same_losses(learner.request_metrics().result(), {"rainbow": loss})
    torch.testing.assert_close(priorities, cross_entropy)
    twins.assert_same_gradients(1e-4)


@pytest.mark.usefixtures("_noise_in_our_column_order")
@pytest.mark.parametrize(
    ("name", "hidden", "updates"),
    [
        ("spr", 256, 1),
        ("bbf", 64, 45_000),
        pytest.param("bbf", 2048, 1, marks=pytest.mark.long),
        pytest.param("bbf", 2048, 70_000, marks=pytest.mark.long),
    ],
)
def test_spr_and_bbf(name, hidden, updates):
    changes = {"learner.batch_size": 4, "agent.hidden_size": hidden}
    if name == "spr":  # So low that both parts are clipped.
        changes["agent.max_gradient_norm"] = 0.01
    learner = Learner(plan := paper_plan(MS_PACMAN, "none", changes, name), MS_PACMAN, CPU, 0)
    textbook = TextbookSpr(9, max_norm=0.01) if name == "spr" else TextbookBbf(9, hidden, updates)
    agent, learner.updates = learner.agent, updates
    parts = torch.nn.ModuleList([*agent.networks, agent.transition, agent.predictor])
    twins = Twins(learner, parts, textbook)
    batch = random_batch(MS_PACMAN, plan.requests(1)["agent"], CPU)
    # One window ends its game at once, one is cut by a time limit, and one ends after 7 steps.
    batch.lengths[:3], batch.terminal[:3] = torch.tensor([1, 4, 7]), torch.tensor([1, 0, 1])
    for offset, states in batch.states.items():
        for row, length in enumerate(batch.lengths.tolist()):
            if offset > length:
                states[row] = batch.states[length if length in batch.states else 5][row].clone()
    weights = batch.probabilities**-0.4
    priorities = seeded(learner.update, {"agent": batch}, 0, 0.4).priorities
    losses, expected = seeded(textbook.update, batch, (weights / weights.max()).float())
    assert_same_losses(learner.request_metrics().result(), losses)
    torch.testing.assert_close(priorities, expected, atol=1e-4, rtol=1e-4)
    twins.assert_same_gradients(5e-3)
    targets = agent.networks.target.parameters(), textbook.target.parameters()
    for ours, theirs in zip(*targets, strict=True):
        torch.testing.assert_close(channel_major(ours), theirs, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("silenced_units", [380, 440])
def test_drm(silenced_units):
    plan = paper_plan(CHEETAH, "none", {"learner.batch_size": 16}, "drm")
    learner, textbook = Learner(plan, CHEETAH, CPU, 0), TextbookDrm(9, 6)
    twins, learner.updates = Twins(learner, learner.modules, textbook), 1
    with torch.no_grad():  # Dormant ratios on either side of 0.2, where σ and λ are steep.
        for actor in (learner.agent.acting.actor, textbook.actor):
            actor[1][0].bias[silenced_units:] += 2
            actor[1][0].bias[:silenced_units] -= 2
            actor[1][2].bias += 8
            actor[1][4].weight *= 0.01
    batch = random_batch(CHEETAH, plan.requests(1)["agent"], CPU)
    seeded(learner.update, {"agent": batch}, 3000, 1)
    metrics = learner.request_metrics().result()
    arguments = (batch.states[0], batch.actions, batch.rewards, batch.states[3], 3000)
    assert_same_losses(metrics, seeded(textbook.update, *arguments))
    assert metrics["dormant_ratio"] == pytest.approx(textbook.ratio)
    assert textbook.ratio == pytest.approx(silenced_units / 2104, abs=0.002)
    assert metrics["exploration_std"] == pytest.approx(textbook.noise_std)
    twins.assert_same_gradients(2e-2)  # One ReLU that rounds the other way makes about 1%.


def test_simtpr():
    plan = paper_plan(MS_PACMAN, "simtpr", {"agent.encoder": "simtpr", "aux.batch_size": 2})
    learner, textbook = Learner(plan, MS_PACMAN, CPU, 0), TextbookSimTpr(4, CPU)
    aux, predictor = learner.objectives["aux"], learner.objectives["aux"].predictor
    norm = torch.nn.ParameterList([predictor.scale, predictor.offset])
    parts = [learner.encoder, aux.projector, aux.transformer, predictor.hidden, norm]
    twins = Twins(learner, torch.nn.ModuleList([*parts, predictor.output]), textbook)
    for parameter in learner.modules.parameters():
        twins.gradients.setdefault(parameter, [])
    batch = random_batch(MS_PACMAN, plan.requests(1)["aux"], CPU)
    metrics = seeded(learner.objective_step, batch).metrics
    sequences = torch.stack(list(batch.states.values()), dim=1)
    assert_same_losses(metrics, seeded(textbook.update, sequences))
    twins.assert_same_gradients(5e-3)
    for ours, theirs in zip(learner.encoder.buffers(), textbook.encoder.buffers(), strict=True):
        torch.testing.assert_close(ours, theirs)
