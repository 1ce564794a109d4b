"""The offline agents' losses against their definitions, and what is done with a given encoder."""

import numpy as np
import pytest
import torch
from small_learners import (
    batches_for,
    make_batch,
    make_learner,
    make_plan,
    make_spec,
    moved_by,
    owners,
)
from torch.distributions import Normal
from torch.nn import functional

from paceline_services.acting.player import Player

# So slow that a loss taken after the critic's step is that of the weights before it.
QUIET = {"noise_start": 0, "noise_end": 0, "shift_pixels": 0, "learning_rate": 1e-12}


def prepare(name, **options):
    learner, batch = make_learner(name, agent_options=QUIET | options), make_batch(name)
    for parameter in learner.agent.target_critic.parameters():
        parameter.add_(0.1 * torch.randn_like(parameter))
    now, later = (learner.encoder(batch.states[offset]) for offset in (0, 3))
    return learner, batch, now, later, batch.actions[:, 0]


def assert_losses(learner, batch, **expected):
    torch.manual_seed(1)
    learner.update({"agent": batch}, 0, 1)
    metrics = learner.request_metrics().result()
    for name, loss in expected.items():
        assert metrics[f"loss/{name}"] == pytest.approx(loss.item(), rel=1e-4), name


def test_td3_bc():
    learner, batch, now, _, taken = prepare("td3bc")
    action = learner.agent.acting.actor(now).tanh()
    value = torch.minimum(*learner.agent.critic(now, action).T)
    expected = -2.5 / value.abs().mean().item() * value.mean() + functional.mse_loss(action, taken)
    weight = learner.agent.acting.actor[1][0].weight
    ours, _ = learner.agent._actor_loss(now.detach(), taken)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weight) for loss in (ours, expected)))
    assert_losses(learner, batch, actor=expected)


def test_cql():
    learner, _, now, later, taken = prepare("cql", penalty_weight=3)
    actor, critic = learner.agent.acting.actor, learner.agent.critic
    torch.manual_seed(1)
    actions = [*torch.rand(10, 6, 4) * 2 - 1, *[actor(now).tanh(), actor(later).tanh()] * 10, taken]
    summed = sum(critic(now, action).exp() for action in actions)
    expected = 3 * (summed.log() - critic(now, taken)).mean(0).sum()
    torch.manual_seed(1)
    torch.testing.assert_close(
        learner.agent._further_losses(now, later, taken)["conservative"], expected
    )


def test_iql():
    learner, batch, now, later, taken = prepare("iql", max_weight=1.2)
    agent = learner.agent
    agent.value[1][-1].bias.data += (
        agent.target_critic(now, taken).amin(1) - agent.value(now)[:, 0]
    ).mean()
    advantage = agent.target_critic(now, taken).amin(1) - agent.value(now)[:, 0]
    assert advantage.min() < 0 < np.log(1.2) / 3 < advantage.max()
    reward, bootstrap = batch.n_step_return(3, 0.99)
    target = reward + bootstrap * agent.value(later)[:, 0]
    likelihood = Normal(agent.acting.actor(now).tanh(), 1).log_prob(taken) + np.log(2 * np.pi) / 2
    assert_losses(
        learner,
        batch,
        critic=sum(functional.mse_loss(head, target) for head in agent.critic(now, taken).T),
        value=((0.7 - (advantage < 0).float()).abs() * advantage**2).mean(),
        actor=-((3 * advantage).exp().clamp(max=1.2) * likelihood.sum(1)).mean(),
    )


@pytest.mark.parametrize("name", ["td3bc", "cql", "iql", "bc", "dt"])
def test_every_weight_learns_and_a_restored_learner_continues_exactly(name):
    learner = make_learner(name, agent_options={"learning_rate": 1.0 if name == "dt" else 1e-3})
    batches = batches_for(learner)
    moved = moved_by(learner.modules, lambda: learner.update(batches, 0, 1))
    assert moved == {name for name, _ in learner.modules.named_parameters()}
    saved = learner.state()
    learner.update(batches, 1, 1)
    restored = make_learner(
        name, seed=5, agent_options={"learning_rate": 1.0 if name == "dt" else 1e-3}
    )
    restored.restore(saved)
    restored.update(batches, 1, 1)
    assert restored.weights_sha256() == learner.weights_sha256()


def test_a_decision_transformer_acts_on_what_it_is_trained_on():
    options = {"dropout": 0, "shift_pixels": 0, "target_return": 5.0, "return_scale": 2.0}
    learner, batch = make_learner("dt", agent_options=options), make_batch("dt", lengths=(3,))
    policy, errors = (
        Player(make_plan("dt", agent_options=options).agent, make_spec("dt")),
        [],
    )
    policy.load(learner.acting_weights())
    for _ in range(2):
        policy.begin_episodes()
        for step in range(3):
            taken = batch.actions[0, step].numpy()
            errors.append((policy.exploit(batch.states[step].numpy())[0] - taken) ** 2)
            policy.observe(taken[None], [batch.rewards[0, step].item()])
    assert learner.agent._loss(batch).item() == pytest.approx(np.mean(errors), rel=1e-5)


def pretrained(encoder="small"):
    learner = make_learner("none", "barlow-twins", seed=3, agent_options={"encoder": encoder})
    learner.update({"agent": make_batch("none")}, 0, 1)
    return {name.removeprefix("encoder."): w for name, w in learner.acting_weights().items()}


@pytest.mark.parametrize(("agent", "aux"), [("rainbow", "none"), ("drqv2", "taco"), ("bc", "none")])
def test_a_frozen_encoder_keeps_its_weights_and_statistics(agent, aux, monkeypatch):
    monkeypatch.setattr("small_learners.SIZE", 24)
    weights, options = pretrained("simtpr"), {"encoder": "simtpr", "encoder_mode": "frozen"}
    learner = make_learner(agent, aux, pretrained=weights, agent_options=options)
    batch = make_batch(agent)
    assert moved_by(learner.agent, lambda: learner.update({"agent": batch, "rank": batch}, 0, 1))
    learner.update({"agent": batch}, 0, 1)
    kept = learner.acting_weights()
    assert all(np.array_equal(kept[f"encoder.{name}"], weights[name]) for name in weights)
    policy = Player(learner._plan.agent, make_spec(agent), np.random.SeedSequence(0))
    assert not policy.policy.train().encoder.layers.training


@pytest.mark.parametrize("agent", ["rainbow", "drqv2"])
def test_heads_are_reset_on_schedule_and_the_encoder_and_adam_are_not(agent):
    options = {"encoder_mode": "reset", "reset_every_updates": 2, "learning_rate": 1e-6}
    learner = make_learner(agent, pretrained=pretrained(), agent_options=options)
    jumps, before = [], learner.state()
    for _ in range(5):
        learner.update({"agent": make_batch(agent)}, 0, 1)
        after = learner.state()
        far = [n for n in before if "model/" in n and np.abs(after[n] - before[n]).max() > 1e-3]
        jumps.append(owners(far, 3) if far else None)
        before = after
    assert [own is not None for own in jumps[1:]] == [False, True, False, True]
    assert not any("encoder" in name for name in jumps[2])
    assert {int(after[name]) for name in after if name.endswith("/step")} == {5}
    first = learner.encoder.layers[0].weight.detach()
    np.testing.assert_allclose(first, pretrained()["layers.0.weight"], atol=2e-5)
