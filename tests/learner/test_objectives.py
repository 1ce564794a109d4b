import math
from types import SimpleNamespace

import pytest
import torch
from small_learners import make_batch, make_learner, make_plan, owners
from torch.nn import functional

from paceline_learner.objectives.losses import cosine_distance, decorrelation, info_nce
from paceline_replay.batch import Window

WHOLE = (3,) * 6
STILL = {"shift_pixels": 0, "intensity_noise": 0}


def gradient_owners(learner, loss):
    named = [(n, p) for n, p in learner.modules.named_parameters() if p.requires_grad]
    gradients = torch.autograd.grad(
        loss, [p for _, p in named], allow_unused=True, retain_graph=True
    )
    reached = [n for (n, _), g in zip(named, gradients, strict=True) if g is not None and g.any()]
    return {name.split(".")[1] for name in owners(reached, 2)} - {"acting"} | (
        {name.split(".")[2] for name in reached if name.startswith("agent.acting")}
    )


def test_info_nce_by_hand():
    queries, keys = (
        torch.tensor([[1.0, 0], [0, 1], [50, 50]]),
        torch.tensor([[1.0, 0], [0, 2], [9, 9]]),
    )
    bilinear = torch.tensor([[1.0, 1], [0, 1]])  # Logits of the first two: [[1, 2], [0, 2]].
    expected = (math.log(1 + math.e) + math.log(1 + math.e**-2)) / 2
    mask = torch.tensor([True, True, False])
    assert info_nce(queries @ bilinear, keys, mask).item() == pytest.approx(expected)
    assert info_nce(queries, keys, torch.zeros(3, dtype=torch.bool)) == 0


def test_taco_equals_its_formula():
    learner, batch = make_learner("drqv2", "taco", agent_options=STILL), make_batch("drqv2", WHOLE)
    taco, labels = learner.objectives["aux"], torch.arange(6)
    now, later = (taco.projection(learner.encoder(batch.states[k])) for k in (0, 3))
    codes = [taco.action_encoder(batch.actions[:, k]) for k in range(3)]
    assert codes[0].shape[1] == 6  # ⌊1.25 · 4⌋ + 1
    joined = torch.cat([now, taco.sequence_encoder(torch.cat(codes, 1))], 1)
    reward = batch.rewards @ torch.tensor([1, 0.99, 0.99**2])
    expected = {
        "taco": functional.cross_entropy(taco.predictor(joined) @ taco.bilinear @ later.T, labels),
        "curl": functional.cross_entropy(now @ taco.bilinear @ now.T, labels),
        "reward": functional.mse_loss(taco.reward_head(joined)[:, 0], reward),
    }
    torch.testing.assert_close(taco.losses(learner.encoder, batch), expected)


@pytest.mark.parametrize("agent", ["drqv2", "rainbow"])
def test_what_each_taco_loss_reaches(agent):
    learner = make_learner(agent, "taco")
    losses = learner.objectives["aux"].losses(learner.encoder, make_batch(agent))
    state, actions = {"encoder", "projection"}, {"action_encoder", "sequence_encoder"}
    assert {name: gradient_owners(learner, loss) for name, loss in losses.items()} == {
        "curl": state | {"bilinear"},
        "taco": state | actions | {"predictor", "bilinear"},
        "reward": state | actions | {"reward_head"},
    }


def test_tacos_targets_pass_no_gradient():
    learner, batch = make_learner("drqv2", "taco", agent_options=STILL), make_batch("drqv2")
    batch.states = {k: state.float().requires_grad_() for k, state in batch.states.items()}
    sum(learner.objectives["aux"].losses(learner.encoder, batch).values()).backward()
    assert batch.states[0].grad.any()
    assert batch.states[3].grad is None


@pytest.mark.parametrize(
    ("off", "left"),
    [
        (["infonce"], {"curl", "reward"}),
        (["curl"], {"taco", "reward"}),
        (["reward"], {"taco", "curl"}),
        (["action_encoder"], {"taco", "curl", "reward"}),
        (["infonce", "curl", "reward"], set()),
    ],
)
def test_each_part_of_taco_can_be_switched_off(off, left):
    learner = make_learner("drqv2", "taco", **dict.fromkeys(off, False))
    learner.update({"agent": make_batch("drqv2")}, 0, 1)
    losses = {name[5:] for name in learner.request_metrics().result() if name.startswith("loss/")}
    assert losses == left | {"actor", "critic"}
    assert learner.agent.critic.heads[0][0].in_features == 50 + (
        4 if "action_encoder" in off else 6
    )


def test_similarity_and_decorrelation_by_hand():
    rows = torch.tensor([[2.0, 0], [0, 3], [-1, 0], [0, -5]])
    assert cosine_distance(rows, rows[[0, 0, 0, 3]] * 7).tolist() == [0, 2, 4, 0]
    everything = torch.ones(4, dtype=torch.bool)
    # Each unit column is ±1, 0, so with the unbiased deviation the correlation is 3/4 · I.
    assert decorrelation(rows, rows, everything, 0.005).item() == pytest.approx(2 / 16)
    assert decorrelation(rows, rows.flip(1), everything, 0.005).item() == pytest.approx(
        2 + 0.005 * 18 / 16
    )
    assert decorrelation(torch.ones(4, 2), rows, everything, 0.005) == 2  # Collapsed, yet finite.


@pytest.mark.parametrize("with_actions", [False, True])
def test_simtpr_equals_its_formula(with_actions):
    learner = make_learner("rainbow", "simtpr", action_prediction=with_actions)
    simtpr, batch = learner.objectives["aux"], make_batch("rainbow", WHOLE)
    views = iter([1.0, 0.5])
    simtpr._augment = SimpleNamespace(
        two_views=lambda images, shared_by: torch.cat([images * next(views) for _ in range(2)])
    )
    latents = [
        torch.stack(
            [simtpr.projector(learner.encoder(batch.states[k] * scale)) for k in range(4)], 1
        )
        for scale in (1.0, 0.5)
    ]
    tokens, actions, expected = [], batch.actions.repeat(2, 1), {}
    for k in range(3):
        tokens.append(torch.cat(latents)[:, k] + simtpr.positions[k])
        if with_actions:
            tokens.append(simtpr.action_embedding.weight.T[actions[:, k]] + simtpr.positions[k])
    outputs = simtpr.transformer(torch.stack(tokens, 1))
    if with_actions:
        logits = simtpr.action_head(outputs[:, [0, 2, 4]])
        expected["action"] = functional.cross_entropy(logits.transpose(1, 2), actions)
        outputs = outputs[:, [1, 3, 5]]
    hidden = functional.batch_norm(
        simtpr.predictor.hidden(outputs.flatten(0, 1)), None, None, training=True
    )
    first, second = simtpr.predictor.output(hidden.relu()).chunk(2)
    targets = [latent[:, 1:].flatten(0, 1) for latent in latents]
    cosines = functional.cosine_similarity(first, targets[1]) + functional.cosine_similarity(
        second, targets[0]
    )
    expected["similarity"] = (2 - cosines).mean()
    one, other = ((z - z.mean(0)) / z.std(0) for z in map(functional.normalize, targets))
    squares = (one.T @ other / 18 - torch.eye(16)) ** 2
    expected["decorrelation"] = 0.01 * (squares * (0.005 + 0.995 * torch.eye(16))).sum()
    torch.testing.assert_close(
        simtpr.losses(learner.encoder, batch), expected, rtol=1e-3, atol=1e-5
    )


@pytest.mark.parametrize("agent", ["drqv2", "rainbow"])
def test_what_each_simtpr_loss_reaches(agent):
    learner, batch = make_learner(agent, "simtpr", action_prediction=True), make_batch(agent, WHOLE)
    batch.states = {k: state.float().requires_grad_() for k, state in batch.states.items()}
    losses = learner.objectives["aux"].losses(learner.encoder, batch)
    sequence = {"encoder", "projector", "transformer", "action_embedding"}
    assert {name: gradient_owners(learner, loss) for name, loss in losses.items()} == {
        "similarity": sequence | {"predictor"},
        "action": sequence | {"action_head"},
        "decorrelation": {"encoder", "projector"},
    }
    reach = {
        n: torch.autograd.grad(x, batch.states[3], retain_graph=True)[0].any()
        for n, x in losses.items()
    }
    assert reach == {"similarity": False, "action": False, "decorrelation": True}


@pytest.mark.parametrize(
    ("aux", "options"), [("taco", {}), ("simtpr", {"action_prediction": True})]
)
def test_padding_changes_neither_losses_nor_gradients(aux, options):
    results = []
    for poisoned in (False, True):
        learner, batch = make_learner("drqv2", aux, **options), make_batch("drqv2")
        if poisoned:
            padding = ~batch.real_steps(3)
            batch.actions[padding], batch.rewards[padding] = 1e4, 1e9
            for k in (1, 2, 3):
                batch.states[k][padding[:, k - 1]] = 255
        losses = learner.objectives["aux"].losses(learner.encoder, batch)
        sum(losses.values()).backward()
        results.append((losses, [p.grad for p in learner.modules.parameters()]))
    torch.testing.assert_close(*results)


def test_an_objective_shares_the_agents_batch_unless_that_is_prioritized():
    shared = make_plan("drqv2", "taco", agent_options={"n_step": 1}).requests(1)
    assert list(shared) == ["agent"]
    assert shared["agent"].window == Window((0, 1, 3), 3)
    apart = make_plan("drqv2", "taco", prioritized=True).requests(1)
    assert {name: r.prioritized for name, r in apart.items()} == {"agent": True, "aux": False}


def test_simtprs_action_embedding_starts_at_a_deviation_of_one():
    simtpr = make_learner("rainbow", "simtpr", action_prediction=True, width=128).objectives["aux"]
    assert simtpr.action_embedding.weight.std().item() == pytest.approx(1, abs=0.15)
