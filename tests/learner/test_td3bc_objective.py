"""TD3+BC as a pretraining objective."""

import pytest
import torch
from small_learners import make_batch, make_learner

STILL = {"agent_options": {"shift_pixels": 0, "discount": 0.9}}


def test_its_losses_are_those_of_td3bc_row_by_row():
    learner, batch = make_learner("none", "td3bc", **STILL), make_batch("none")
    own, encoder = learner.objectives["aux"], learner.encoder
    learner.update({"agent": batch}, 0, 1)  # The target critic now differs from the critic.
    now, later, taken = encoder(batch.states[0]), encoder(batch.states[1]), batch.actions[:, 0]
    chosen = own.actor(now).tanh()
    values, later_values = own.critic(now, taken), own.target_critic(later, own.actor(later).tanh())
    squares = []
    for row, has_ended in enumerate([False] * 5 + [True]):
        target = batch.rewards[row, 0] + (0 if has_ended else 0.9 * min(later_values[row]))
        squares.append(sum((value - target).item() ** 2 for value in values[row]))
    least = own.critic(now, chosen).amin(1)
    assert {name: loss.item() for name, loss in own.losses(encoder, batch).items()} == {
        "td3bc_critic": pytest.approx(sum(squares) / 6, rel=1e-4),
        "td3bc_cloning": pytest.approx(torch.nn.functional.mse_loss(chosen, taken).item()),
        "td3bc_value": pytest.approx(-2.5 * (least.mean() / least.abs().mean()).item()),
    }


def test_only_the_critics_loss_trains_the_encoder_and_the_critic():
    learner = make_learner("none", "td3bc", **STILL)
    own, reached = learner.objectives["aux"], {}
    parts = {"encoder": learner.encoder, "critic": own.critic, "actor": own.actor}
    for name, loss in own.losses(learner.encoder, make_batch("none")).items():
        learner.modules.zero_grad()
        loss.backward(retain_graph=True)
        reached[name] = {
            part for part in parts if any(p.grad is not None for p in parts[part].parameters())
        }
    assert reached == {
        "td3bc_critic": {"encoder", "critic"},
        "td3bc_cloning": {"actor"},
        "td3bc_value": {"actor"},
    }
