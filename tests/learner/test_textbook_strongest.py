"""MR.Q, SAC, BTR and R2D2 against textbook updates, with the same weights, batch and draws."""

from dataclasses import replace

import pytest
import torch
from torch import nn
from twins import Twins, assert_same_losses, channel_major, seeded

from paceline.bench.learners import CHEETAH, CHEETAH_STATES, MS_PACMAN, paper_plan
from paceline.bench.textbook.btr import TextbookBtr
from paceline.bench.textbook.mrq import TextbookMrq
from paceline.bench.textbook.r2d2 import TextbookR2d2
from paceline.bench.textbook.sac import TextbookSac
from paceline_learner.learner import Learner
from paceline_learner.random_batches import random_batch
from paceline_replay.spec import EnvSpec

CPU = torch.device("cpu")
UNCROPPED_CHEETAH = EnvSpec.of_square_image(3, 100, 3, "repeat", discrete=False, action_size=6)


def draw_batch(plan, spec):
    batch = random_batch(spec, plan.requests(1)["agent"], CPU, plan.schema(spec))
    if not spec.fields.images:
        batch.states = {k: torch.randn_like(states) for k, states in batch.states.items()}
    return batch


@torch.no_grad()
def copy_into(theirs, *ours):
    for their, our in zip(theirs.parameters(), nn.ModuleList(ours).parameters(), strict=True):
        their.copy_(channel_major(our))


def assert_same_parameters(theirs, *ours, atol=3e-6):
    for their, our in zip(theirs.parameters(), nn.ModuleList(ours).parameters(), strict=True):
        torch.testing.assert_close(channel_major(our), their, atol=atol, rtol=1e-5)


def make_mrq(spec, debiased=False, **changes):
    changes |= {"learner.batch_size": 34, "agent.encoder": "mrq-cropped"}
    plan = paper_plan(spec, "none", changes | {"agent.debiased": debiased}, "mrq")
    shape = spec.observation_shape if spec.fields.images else (17,)
    textbook = TextbookMrq(shape, spec.action_size, spec.discrete, debiased)
    return plan, Learner(plan, spec, CPU, 0), textbook


@pytest.mark.parametrize(
    ("spec", "debiased"), [(CHEETAH, False), (MS_PACMAN, False), (CHEETAH_STATES, True)]
)
def test_mrq(spec, debiased):
    plan, learner, textbook = make_mrq(spec, debiased)
    agent, learner.updates = learner.agent, 1  # So no network is copied, and all differ.
    acting, target = agent.acting, agent.target
    online = (acting.encoder, acting.to_latent, agent.state_action)
    earlier = (target["encoder"], target["to_latent"], target["state_action"])
    with torch.no_grad():
        for parameter in nn.ModuleList(earlier).parameters():
            parameter += 0.01 * torch.randn_like(parameter)
    ours = [agent.trained, agent.model_head, acting.actor, agent.critic]
    theirs = [textbook.encoder, textbook.model, textbook.policy, textbook.values]
    theirs = nn.ModuleList([*theirs, textbook.target_policy, textbook.target_values])
    theirs.optimizers = textbook.optimizers
    twins = Twins(learner, nn.ModuleList([*ours, target["actor"], target["critic"]]), theirs)
    batch = draw_batch(plan, spec)
    batch.rewards[:3] = batch.rewards[:3] * torch.tensor([[-3.0], [1e5], [0]])
    # Two windows end their episode, and two are cut by a time limit.
    batch.lengths[4:8], batch.terminal[4:6] = torch.tensor([1, 4, 2, 4]), True
    if not debiased:
        agent.reward_scale.unit.fill_(0.5), agent.reward_scale.target_unit.fill_(2)
        textbook.reward_scale, textbook.target_reward_scale = 0.5, 2
    textbook.has_terminals = True
    priorities = seeded(learner.update, {"agent": batch}, 0, 0).priorities

    copy_into(textbook.target_encoder, *online)
    losses = seeded(textbook.encoder_step, batch)
    copy_into(textbook.encoder, *online)
    copy_into(textbook.target_encoder, *earlier)
    value_losses, expected = textbook.value_and_policy_step(batch)
    assert_same_losses(metrics := learner.request_metrics().result(), losses | value_losses)
    assert len([name for name in metrics if name.startswith("loss/")]) == 5
    torch.testing.assert_close(priorities, expected, atol=1e-4, rtol=1e-4)
    twins.assert_same_gradients(1e-3)


def test_mrqs_spread_out_encoder_steps_give_the_encoder_that_the_authors_bursts_do():
    plan, learner, textbook = make_mrq(CHEETAH_STATES, **{"agent.target_every_updates": 3})
    agent = learner.agent
    online = (agent.acting.encoder, agent.acting.to_latent, agent.state_action)
    for optimizer in (learner.optimizers["model"], textbook.optimizers["encoder"]):
        optimizer.param_groups[0].update(eps=1.0, lr=0.05)  # Adam would magnify rounding.
    copy_into(textbook.encoder, *online)
    copy_into(textbook.model, agent.model_head)
    for _ in range(2):
        textbook.target_encoder.load_state_dict(textbook.encoder.state_dict())
        for _ in range(3):
            assert_same_parameters(textbook.target_encoder, *online, atol=1e-5)
            learner.update({"agent": (batch := draw_batch(plan, CHEETAH_STATES))}, 0, 0)
            textbook.encoder_step(batch)
        assert_same_parameters(textbook.encoder, *online, atol=1e-5)
        earlier = (agent.target[name] for name in ("encoder", "to_latent", "state_action"))
        assert_same_parameters(textbook.target_encoder, *earlier, atol=1e-5)
        with pytest.raises(AssertionError):
            assert_same_parameters(textbook.target_encoder, *online, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        ("states", CHEETAH_STATES),
        ("drq", CHEETAH),
        pytest.param("curl", UNCROPPED_CHEETAH, marks=pytest.mark.long),
    ],
)
def test_sac(kind, spec):
    changes = {"learner.batch_size": 8}
    changes |= {} if kind == "states" else {"agent.encoder": f"{kind}-cropped"}
    plan = paper_plan(spec, "none", changes, "sac", "paper" if kind == "states" else kind)
    learner, textbook = (
        Learner(plan, spec, CPU, 0),
        TextbookSac(kind, 17 if kind == "states" else 9, 6),
    )
    for optimizer in (*learner.optimizers.values(), *textbook.optimizers.values()):
        for group in optimizer.param_groups:
            group["eps"] = 0.1  # Adam would magnify rounding.
    agent, learner.updates = learner.agent, 2  # So the target is not copied.
    with torch.no_grad():
        for parameter in agent.parameters():
            parameter += 0.1 * parameter.abs().mean().clamp(0.01, 1) * torch.randn_like(parameter)
    copy_into(textbook, agent)
    before = [parameter.clone() for parameter in textbook.parameters()]
    for _ in range(3):  # From pixels, the second leaves the actor and the target alone.
        batch = draw_batch(plan, spec)
        batch.terminal[:2] = True
        seeded(learner.update, {"agent": batch}, 0, 1)
        steps = (batch.actions[:, 0], batch.rewards[:, 0], batch.states[1], batch.terminal)
        losses, metrics = (
            seeded(textbook.update, batch.states[0], *steps),
            learner.request_metrics().result(),
        )
        for name, loss in losses.items():
            assert metrics[f"loss/{name}"] == pytest.approx(loss.item(), rel=5e-3), name
    for ours, theirs, first in zip(agent.parameters(), textbook.parameters(), before, strict=True):
        assert (channel_major(ours) - theirs).norm() <= 0.03 * (theirs - first).norm() != 0


def test_btr():
    plan = paper_plan(MS_PACMAN, "none", {"learner.batch_size": 4}, "btr")
    learner, textbook = Learner(plan, MS_PACMAN, CPU, 0), TextbookBtr(4, 9)
    twins, learner.updates = Twins(learner, learner.modules, textbook), 1
    sizes = [p.numel() for name, p in learner.agent.acting.named_parameters() if "_std" not in name]
    assert round((sum(sizes) + 9 * 513) / 1e6, 2) == 2.91  # The published count, for 18 actions.
    with torch.no_grad():  # The textbook's third pass would otherwise move the norms' vectors.
        for layer in (*learner.modules.modules(), *textbook.modules()):
            if hasattr(layer, "parametrizations"):
                (norm,), kernel = (
                    layer.parametrizations.weight,
                    layer.parametrizations.weight.original,
                )
                left, _, right = torch.linalg.svd(kernel.flatten(1), full_matrices=False)
                norm._u.copy_(left[:, 0]), norm._v.copy_(right[0])
    batch = draw_batch(plan, MS_PACMAN)
    batch.terminal[0], batch.rewards[1] = True, 5
    weights = batch.probabilities**-0.2
    priorities = seeded(learner.update, {"agent": batch}, 0, 0.2).priorities
    arguments = (batch.states[0], batch.actions[:, 0], batch.rewards, batch.states[3])
    loss, expected = seeded(
        textbook.update, *arguments, batch.terminal, (weights / weights.max()).float()
    )
    assert_same_losses(learner.request_metrics().result(), {"btr": loss})
    torch.testing.assert_close(priorities, expected, atol=1e-4, rtol=1e-4)
    twins.assert_same_gradients(5e-3)


def test_r2d2_starts_from_weights_drawn_as_keras_draws_them():
    spec = replace(MS_PACMAN, frame_stack=1)
    policy = Learner(paper_plan(spec, "none", {}, "r2d2"), spec, CPU, 0).agent.acting
    weights = dict(policy.named_parameters())
    recurrent = weights.pop("lstm.weight_hh_l0")
    torch.testing.assert_close(recurrent.T @ recurrent, torch.eye(512), atol=1e-4, rtol=0)
    assert weights.pop("lstm.bias_hh_l0").tolist() == [0] * 512 + [1] * 512 + [0] * 1024
    for name, weight in weights.items():
        fans = weight[0].numel() + weight.numel() / weight.shape[1] if "weight" in name else None
        bound = (6 / fans) ** 0.5 if fans else 0
        assert weight.abs().max().item() == pytest.approx(bound, rel=0.02), name


def test_r2d2():
    spec = replace(MS_PACMAN, frame_stack=1)
    plan = paper_plan(spec, "none", {"learner.batch_size": 4}, "r2d2")
    learner, textbook = Learner(plan, spec, CPU, 0), TextbookR2d2(1, 9)
    twins, learner.updates = Twins(learner, learner.modules, textbook), 1
    batch = draw_batch(plan, spec)
    batch.columns["memory"].normal_()
    batch.rewards = batch.rewards * 50 - 10
    # One sequence starts its episode, one ends it, one meets a time limit, and one loses a life.
    batch.mask[0, :40], batch.is_first[0, :41] = False, True
    batch.mask[1, 47:], batch.terminal[1, 46] = False, True
    batch.mask[2, 100:], batch.terminal[3, 60] = False, True
    batch.rewards[~batch.mask] = 1e6
    weights = batch.probabilities**-0.6
    priorities = learner.update({"agent": batch}, 0, 0.6).priorities
    loss, expected = textbook.update(batch, (weights / weights.max()).float())
    assert_same_losses(learner.request_metrics().result(), {"r2d2": loss})
    torch.testing.assert_close(priorities, expected, atol=1e-4, rtol=1e-4)
    twins.assert_same_gradients(5e-3)
