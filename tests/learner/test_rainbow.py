import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from small_learners import BATCH, make_batch, make_learner, make_plan, make_spec, moved_by, owners

from paceline_learner.agents.rainbow import apex_epsilon, project_distribution
from paceline_services.acting.player import Player

SUPPORT = torch.linspace(-10, 10, 51)


def by_triangles(probabilities, reward, bootstrap):
    """Bellemare et al.'s equation 7: each atom takes a triangular share of every moved atom."""
    moved = (reward + bootstrap * SUPPORT).clamp(-10, 10)
    return (1 - (moved[None] - SUPPORT[:, None]).abs() / 0.4).clamp(0, 1) @ probabilities


@pytest.mark.parametrize(
    ("reward", "bootstrap", "expected"),
    [
        (0.0, 1.0, [0.2, 0.3, 0.5]),  # Whole positions lose no mass.
        (0.25, 0.0, [0, 0.75, 0.25]),
        (0.5, 1.0, [0.1, 0.25, 0.65]),
        (7.0, 1.0, [0, 0, 1]),
        (-7.0, 0.5, [1, 0, 0]),
    ],
)
def test_projection_by_hand(reward, bootstrap, expected):
    arguments = map(torch.tensor, ([[0.2, 0.3, 0.5]], [reward], [bootstrap], [-1.0, 0, 1]))
    assert project_distribution(*arguments)[0].tolist() == pytest.approx(expected)


@given(st.floats(-25, 25), st.floats(0, 1), st.integers(0, 99))
def test_projection_equals_the_papers_formula(reward, bootstrap, seed):
    probabilities = torch.randn(1, 51, generator=torch.Generator().manual_seed(seed)).softmax(1)
    ours = project_distribution(
        probabilities, torch.tensor([reward]), torch.tensor([bootstrap]), SUPPORT
    )
    torch.testing.assert_close(
        ours[0], by_triangles(probabilities[0], reward, bootstrap), atol=1e-5, rtol=0
    )
    assert ours.sum().item() == pytest.approx(1, abs=1e-5)


def test_the_loss_is_double_dueling_distributional_and_weighted():
    options = {"shift_pixels": 0, "noisy_std": 0}
    agent, batch = make_learner("rainbow", agent_options=options).agent, make_batch("rainbow")
    other = make_learner("rainbow", agent_options=options, seed=1).agent.acting
    agent.target.load_state_dict({k: 4 * v for k, v in other.state_dict().items()})

    def distributions(network, images):
        features = network.encoder(images)
        advantage = network.advantage(features).view(BATCH, 4, 51)
        return (network.value(features)[:, None] + advantage - advantage.mean(1)[:, None]).softmax(
            2
        )

    now = distributions(agent.acting, batch.states[0])
    chosen = (distributions(agent.acting, batch.states[3]) * SUPPORT).sum(2).argmax(1)
    later = distributions(agent.target, batch.states[3])
    assert (chosen != (later * SUPPORT).sum(2).argmax(1)).any()
    expected = []
    for i, n in enumerate(batch.lengths.tolist()):
        reward = sum(0.99**k * batch.rewards[i, k] for k in range(n))
        target = by_triangles(later[i, chosen[i]], reward, 0 if batch.terminal[i] else 0.99**n)
        expected.append(-(target * now[i, batch.actions[i, 0]].log()).sum())
    weights = torch.linspace(0.1, 1, BATCH)
    step = agent.update(batch, weights)
    torch.testing.assert_close(step.priorities, torch.stack(expected))
    torch.testing.assert_close(
        step.metrics["loss/rainbow"], (weights * torch.stack(expected)).mean()
    )


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
def test_an_update_moves_every_online_parameter_and_the_target_only_on_schedule(optimizer):
    options = {"target_every_updates": 2, "optimizer": optimizer, "learning_rate": 1e-2}
    learner, batches = (
        make_learner("rainbow", agent_options=options),
        {"agent": make_batch("rainbow")},
    )
    moves = [moved_by(learner.agent, lambda: learner.update(batches, 0, 1)) for _ in range(3)]
    assert moves[0] == {f"acting.{name}" for name, _ in learner.agent.acting.named_parameters()}
    assert [owners(move, 1) for move in moves] == [{"acting"}, {"acting"}, {"acting", "target"}]


def test_both_networks_draw_new_noise_for_each_update():
    agent, noises = make_learner("rainbow").agent, []
    for _ in range(2):
        agent.update(make_batch("rainbow"), torch.ones(BATCH))
        noises += [net.value[0].noise.sum().item() for net in (agent.acting, agent.target)]
    assert len(set(noises)) == 4


def test_the_encoder_gradient_is_scaled_and_the_heads_is_not(monkeypatch):
    gradients = []
    monkeypatch.setattr(
        "paceline_learner.agents.rainbow.minimise", lambda loss, *_: loss.backward()
    )
    for scale in (1.0, 0.5):
        agent = make_learner("rainbow", agent_options={"encoder_gradient_scale": scale}).agent
        agent.update(make_batch("rainbow"), torch.ones(BATCH))
        network = agent.acting
        gradients.append((network.encoder.layers[0].weight.grad, network.value[0].weight.grad))
    torch.testing.assert_close(gradients[1], (gradients[0][0] / 2, gradients[0][1]))


def test_each_actor_has_an_epsilon_of_its_own():
    assert [apex_epsilon(i, 8) for i in (0, 1, 7)] == pytest.approx([0.4, 0.16, 0.4**8])
    config = make_plan("rainbow", agent_options={"noisy_std": 0, "actor_epsilons": True}).agent
    images, rates = np.zeros((4000, 2, 20, 20), np.uint8), []
    for actor in (0, 1):
        policy = Player(config, make_spec("rainbow"), np.random.SeedSequence(0), 0, actor, 8)
        rates.append(1 - np.bincount(policy.explore(images, 0)[0]).max() / 4000)
    assert rates == pytest.approx([0.4 * 0.75, 0.16 * 0.75], abs=0.03)


def test_actors_resample_noise_and_evaluation_has_none():
    config = make_plan("rainbow", agent_options={"noisy_std": 2, "eval_epsilon": 0}).agent
    policy = Player(config, make_spec("rainbow"), np.random.SeedSequence(0))
    image = np.full((1, 2, 20, 20), 200, np.uint8)
    twin = copy.deepcopy(policy.state())
    explored = [policy.explore(image, 0)[0].item() for _ in range(30)]
    assert len(set(explored)) > 1
    assert len({policy.exploit(image).item() for _ in range(30)}) == 1
    policy.restore(twin)
    assert [policy.explore(image, 0)[0].item() for _ in range(30)] == explored
