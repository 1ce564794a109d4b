import copy

import pytest
import torch
from small_learners import BATCH, make_batch, make_learner, moved_by, owners

from paceline_learner.agents.config import DrQV2Config
from paceline_learner.agents.drqv2 import noisy_action
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.optimize import minimise

NOISELESS = {"noise_start": 0, "noise_end": 0, "shift_pixels": 0, "learning_rate": 1e-2}


def test_n_step_returns_by_hand():
    batch = DeviceBatch(
        {},
        {
            "rewards": torch.tensor(
                [[1.0, 2, 4, 8], [1, 2, 999, 999], [1, 2, 999, 999], [1, 2, 4, 8]]
            ),
            "lengths": torch.tensor([4, 2, 2, 4]),
            "terminal": torch.tensor([False, False, True, True]),
            "probabilities": torch.tensor([0.1, 0.4, 0.1, 0.9]).double(),
        },
    )
    reward, bootstrap = batch.n_step_return(3, 0.5)
    assert reward.tolist() == [3, 2, 2, 3]
    # Whole; cut by a time limit; terminated; terminated only after the return's three steps.
    assert bootstrap.tolist() == [0.125, 0.25, 0, 0.125]
    assert batch.importance_weights(torch.tensor(0.5)).tolist() == pytest.approx([1, 0.5, 1, 1 / 3])


def test_noise_is_clipped_and_the_clamp_passes_gradients():
    mean = torch.tensor([0.0, 0.9, -0.9], requires_grad=True)
    action = noisy_action(mean, torch.tensor([5.0, 0.2, 0.1]), 0.3)
    assert action.tolist() == pytest.approx([0.3, 1 - 1e-6, -0.8], abs=2e-7)
    action.sum().backward()
    assert mean.grad.tolist() == [1, 1, 1]


def test_the_noise_schedule_is_linear_then_flat():
    config = DrQV2Config(noise_decay_steps=100)
    assert [config.noise_at(s) for s in (0, 50, 100, 900)] == pytest.approx([1, 0.55, 0.1, 0.1])


def test_updates_match_the_textbook_order():
    agent, batch = make_learner("drqv2", agent_options=NOISELESS).agent, make_batch("drqv2")
    encoder, actor, critic = map(
        copy.deepcopy, (agent.acting.encoder, agent.acting.actor, agent.critic)
    )
    target = copy.deepcopy(critic)
    adams = [torch.optim.Adam(module.parameters(), 1e-2) for module in (encoder, critic, actor)]
    weights = torch.linspace(0.2, 1, BATCH)
    for _ in range(3):
        features = encoder(batch.states[0])
        with torch.no_grad():
            later = encoder(batch.states[3])
            value = target(later, actor(later).tanh()).min(1).values
        wanted = torch.tensor(
            [
                sum(0.99**k * batch.rewards[i, k] for k in range(n))
                + (0 if batch.terminal[i] else 0.99**n * value[i])
                for i, n in enumerate(batch.lengths.tolist())
            ]
        )
        first, second = critic(features, batch.actions[:, 0]).T
        critic_loss = (weights * (first - wanted) ** 2).mean() + (
            weights * (second - wanted) ** 2
        ).mean()
        for adam in adams:
            adam.zero_grad()
        critic_loss.backward()
        adams[0].step()
        adams[1].step()
        actor_loss = (
            -critic(features.detach(), actor(features.detach()).tanh()).min(1).values.mean()
        )
        actor_loss.backward()
        adams[2].step()
        for old, new in zip(target.parameters(), critic.parameters(), strict=True):
            old.data = 0.99 * old.data + 0.01 * new.data

        step = agent.update(batch, weights)
        close = {"rtol": 1e-3, "atol": 1e-4}
        torch.testing.assert_close(step.metrics["loss/critic"], critic_loss, **close)
        torch.testing.assert_close(step.metrics["loss/actor"], actor_loss, **close)
        errors = ((first - wanted).abs() + (second - wanted).abs()) / 2
        torch.testing.assert_close(step.priorities, errors, **close)
    torch.testing.assert_close(agent.target_critic.state_dict(), target.state_dict(), **close)


def test_each_step_moves_its_own_parameters(monkeypatch):
    learner, moves = make_learner("drqv2", "taco"), []

    def watched(loss, optimizer, only_if=None):
        moves.append(owners(moved_by(learner.modules, lambda: minimise(loss, optimizer)), 3))

    for module in ("drqv2", "actor_critic"):
        monkeypatch.setattr(f"paceline_learner.agents.{module}.minimise", watched)
    learner.agent.update(make_batch("drqv2"), torch.ones(BATCH))
    assert moves == [
        {"agent.acting.encoder", "agent.critic.trunk", "agent.critic.heads"}
        | {"aux.action_encoder.0", "aux.action_encoder.2"},
        {"agent.acting.actor"},
    ]
    assert all(parameter.grad is None for parameter in learner.modules.parameters())
