"""FLARE's flow, its alignment and its videos."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import stats
from small_learners import batches_for, make_learner, owners

from paceline_learner.agents.imitation import flare
from paceline_learner.agents.imitation.flow import draw_times
from paceline_learner.policy import Mode
from paceline_replay.datasets.demonstrations import Demonstrations


def make(**options):
    learner = make_learner("flare", agent_options={"shift_pixels": 0, **options})
    return learner, learner.agent, batches_for(learner)["agent"]


def losses_of(agent, batch):
    torch.manual_seed(0)
    return agent._losses(batch)[0]


def reached(agent, loss):
    named = {name: p for name, p in agent.named_parameters() if p.requires_grad}
    gradients = torch.autograd.grad(loss, list(named.values()), allow_unused=True)
    return {n for n, g in zip(named, gradients, strict=True) if g is not None and g.any()}


def test_times_follow_the_published_beta_distribution():
    torch.manual_seed(0)
    times = draw_times(20_000, torch.device("cpu")).numpy()
    assert stats.kstest(0.999 * (1 - times), stats.beta(1.5, 1).cdf).statistic < 0.012


def test_the_exact_velocity_has_no_loss_and_the_sampler_follows_it_to_the_actions():
    """On straight paths to one chunk A, the velocity at x and time t is (A - x) / (1 - t)."""
    _, agent, batch = make(alignment_weight=0)
    agent.acting.velocity = lambda _, __, x, t: ((batch.actions - x) / (1 - t[:, None, None]), None)
    assert losses_of(agent, batch)["loss/flow"] < 1e-8
    chunk = agent.acting.integrate(batch.states[0], torch.randn(6, 3, 4))
    assert torch.allclose(chunk, batch.actions, atol=1e-5)


def test_it_learns_both_of_two_answers_and_not_their_mean():
    small = {"alignment_weight": 0, "layers": 2, "fusion_layers": 0, "learning_rate": 1e-2}
    learner, agent, _ = make(**small, hidden_size=32, flow_steps=8)
    batch = batches_for(learner, [3] * 32)["agent"]
    batch.states[0][:] = 0
    batch.actions[::2], batch.actions[1::2] = 0.8, -0.8
    for _ in range(250):
        learner.update({"agent": batch}, 0, 1)
    with torch.no_grad():
        means = agent.acting.integrate(batch.states[0], torch.randn(32, 3, 4)).mean((1, 2))
    assert means.abs().median() > 0.6 and 0.2 < (means > 0).float().mean() < 0.8


def test_alignment_is_the_cosine_to_the_later_embedding_and_stops_at_its_block(monkeypatch):
    _, agent, batch = make(layers=4, alignment_layer=2)
    monkeypatch.setattr(flare, "draw_times", lambda count, _: torch.full((count,), 0.5))
    outputs = []
    agent.acting.blocks[1].register_forward_hook(lambda *call: outputs.append(call[2]))
    loss = losses_of(agent, batch)["loss/alignment"]
    predicted = agent.future_head(outputs[0][:4, -2:]).detach().numpy()  # The whole windows.
    wanted = agent.acting.perceive(batch.states[3][:4])[0].detach().numpy()
    cosines = (
        (predicted * wanted).sum(2)
        / np.linalg.norm(predicted, axis=2)
        / np.linalg.norm(wanted, axis=2)
    )
    assert loss.item() == pytest.approx(0.2 * (1 - cosines.mean()), rel=1e-4)
    parts = owners(reached(agent, loss), 3)
    assert {"acting.future_tokens", "acting.blocks.1", "acting.encoder.layers"} <= parts
    assert not parts & {"acting.blocks.2", "acting.blocks.3", "acting.decoder.0"}


def test_the_target_is_a_moving_average_of_weights_that_may_have_been_loaded():
    learner, agent, batch = make(target_rate=0.25)
    with torch.no_grad():
        start = agent.acting.embedding.queries.add_(1).clone()
    learner.update({"agent": batch}, 0, 1)
    expected = 0.75 * start + 0.25 * agent.acting.embedding.queries
    assert torch.allclose(agent.target.embedding.queries, expected)
    assert not any(name.startswith("target") for name in learner.acting_weights())


def test_what_a_video_or_an_ended_episode_lacks_changes_no_loss():
    _, agent, batch = make()
    agent.use_data(Demonstrations([], rows=3))
    actions, later = batch.actions.clone(), batch.states[3].clone()
    actions[3:], later[4:] = 77, 13
    poisoned = replace(batch, states=batch.states | {3: later}).with_columns(actions=actions)
    assert losses_of(agent, poisoned) == losses_of(agent, batch)
    later[3] = 13  # A video's future does count.
    assert losses_of(agent, poisoned)["loss/alignment"] != losses_of(agent, batch)["loss/alignment"]
    agent.use_data(Demonstrations([], rows=0))
    assert losses_of(agent, batch)["loss/flow"] == 0


def test_without_alignment_it_has_no_future_tokens():
    learner, agent, batch = make(alignment_weight=0)
    assert losses_of(agent, batch).keys() == {"loss/flow"} and list(batch.states) == [0]
    assert not any("future" in name or "target" in name for name in learner.state())


@torch.no_grad()
def test_a_chunk_is_played_for_its_steps_from_each_episodes_own_noise():
    _, agent, batch = make()
    policy, images = agent.acting.eval(), batch.states[0]
    mode, state, taken = Mode(episode_rngs=list(map(np.random.default_rng, range(6)))), None, []
    for step in range(3):
        actions, state = policy.act(
            images.roll(step, 0), state or policy.initial_state(6), None, mode
        )
        taken.append(actions[4])
    noise = torch.tensor(np.random.default_rng(4).standard_normal((2, 3, 4))).float()
    chunks = policy.integrate(images[[4, 2]], noise)
    assert np.allclose(taken, [chunks[0, 0], chunks[0, 1], chunks[1, 0]], atol=1e-5)
