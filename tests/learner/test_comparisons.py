"""Premier-TACO, SimTPR's ablations and the comparison objectives."""

import pytest
import torch
from small_learners import batches_for, make_batch, make_learner, moved_by
from torch.distributions import Normal, kl_divergence
from torch.nn import functional

from paceline_learner.config import AgentConfig
from paceline_learner.encoders.config import ENCODER_LAYERS
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.reconstruction import gaussian_kl, mirrored_decoder
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.batch import NEARBY
from paceline_replay.spec import EnvSpec

ABLATIONS = [
    {"similarity": "contrastive"},
    {"projector_batch_norm": True},
    {"transition": "gru", "action_prediction": True},
    {"transition": "non-causal"},
]
CASES = [(name, {}) for name in list(OBJECTIVES)[1:]] + [("simtpr", own) for own in ABLATIONS]
CASES += [("rssm", {"actions": True})]
STILL = {"agent_options": {"shift_pixels": 0}}
WHOLE = (3,) * 6


def losses(learner, batch):
    torch.manual_seed(0)
    return learner.objectives["aux"].losses(learner.encoder, batch)


def values(learner, batch):
    return {name: loss.item() for name, loss in losses(learner, batch).items()}


@pytest.mark.parametrize(("aux", "options"), CASES)
def test_pretraining_moves_every_weight_and_lowers_the_loss(aux, options):
    learner = make_learner("none", aux, learning_rate=1e-3, **STILL, **options)
    batch = batches_for(learner)["agent"]
    before = sum(values(learner, batch).values())
    moved = moved_by(
        learner.modules, lambda: [learner.update({"agent": batch}, 0, 1) for _ in range(30)]
    )
    assert moved == {name for name, _ in learner.modules.named_parameters()}
    assert sum(values(learner, batch).values()) < before


@pytest.mark.parametrize("agent", ["drqv2", "rainbow"])
@pytest.mark.parametrize("aux", list(OBJECTIVES)[3:])
def test_each_is_usable_online_and_restores_exactly(agent, aux):
    batches = batches_for(learner := make_learner(agent, aux))
    learner.update(batches, 0, 1)
    saved = learner.state()
    learner.update(batches, 1, 1)
    restored = make_learner(agent, aux, seed=5)
    restored.restore(saved)
    restored.update(batches, 1, 1)
    assert restored.weights_sha256() == learner.weights_sha256()


@pytest.mark.parametrize(("aux", "options"), [own for own in CASES if own[1] != ABLATIONS[1]])
def test_padding_changes_no_loss(aux, options):
    learner, batch = make_learner("none", aux, **options), make_batch("none")
    expected = values(learner, batch)
    for row, length in enumerate(batch.lengths.tolist()):
        batch.actions[row, length:], batch.rewards[row, length:] = 50, 1e4
        for offset in range(length + 1, 4):
            batch.states[offset][row] = 255
    assert values(learner, batch) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("form", ["binary", "softmax"])
def test_premier_taco_against_torchs_own_losses(form):
    learner, batch = make_learner("none", "premier-taco", loss=form, **STILL), make_batch("none")
    own = learner.objectives["aux"]
    state, positive, negative = (
        own.projection(learner.encoder(batch.states[k])) for k in (0, 3, NEARBY)
    )
    predicted = own.predictor(torch.cat([state, own.sequence_encoder(batch.actions.flatten(1))], 1))
    logits = torch.einsum("bf,bkf->bk", predicted, torch.stack([positive, negative], 1).detach())[
        :4
    ]
    labels = torch.tensor([[1.0, 0]] * 4)
    oracle = (
        functional.cross_entropy
        if form == "softmax"
        else functional.binary_cross_entropy_with_logits
    )
    weight = learner.encoder.layers[0].weight
    ours, expected = losses(learner, batch)["premier_taco"], oracle(logits, labels)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, weight) for loss in (ours, expected)))


def test_driml_is_taco_with_the_first_action_alone():
    batch = make_batch("none", WHOLE)
    taco, driml = (make_learner("none", name, steps=1) for name in ("taco", "driml"))
    assert values(taco, batch) == values(driml, batch)
    driml = make_learner("none", "driml")
    expected = values(driml, batch)
    batch.actions[:, 1:] = 9
    assert values(driml, batch) == expected


@pytest.mark.parametrize(("aux", "offset"), [("curl", 0), ("atc", 3)])
def test_contrast_with_a_momentum_encoder(aux, offset):
    learner, batch = make_learner("none", aux, **STILL), make_batch("none", WHOLE)
    own, first = learner.objectives["aux"], learner.encoder.layers[0].weight
    before = first.detach().clone()
    learner.update({"agent": batch}, 0, 1)
    torch.testing.assert_close(
        own.target[0].layers[0].weight - before, (first - before) / 100, atol=1e-7, rtol=0
    )
    latents = own.projector(learner.encoder(batch.states[0]))
    queries = (
        own.predictor(latents, batch.lengths > 0) if offset else latents + own.predictor(latents)
    )
    cosines = functional.cosine_similarity(
        queries[:, None], own.target(batch.states[offset]), dim=2
    )
    expected = functional.cross_entropy(cosines / 0.1, torch.arange(6)).item()
    assert values(learner, batch)[aux] == pytest.approx(expected, rel=1e-4)


def test_spr_predicts_each_state_from_the_actions_before_it():
    learner, batch = make_learner("none", "spr", steps=2, **STILL), make_batch("none", WHOLE)
    own, cosines = learner.objectives["aux"], []
    latent = own.projector(learner.encoder(batch.states[0]))
    for action, state in zip(
        batch.actions.unbind(1), (batch.states[1], batch.states[2]), strict=False
    ):
        latent = own.model(torch.cat([latent, action], 1))
        cosines.append(functional.cosine_similarity(own.predictor(latent), own.target(state)))
    assert values(learner, batch)["spr"] == pytest.approx(2 - 2 * torch.cat(cosines).mean().item())


@pytest.mark.parametrize(
    ("agent", "oracle"), [("rainbow", functional.cross_entropy), ("drqv2", functional.mse_loss)]
)
@pytest.mark.parametrize(("aux", "offsets"), [("bc", [0]), ("inverse-dynamics", [0, 1])])
def test_the_first_action_is_predicted_from_its_own_states(agent, oracle, aux, offsets):
    learner, batch = make_learner(agent, aux, **STILL), make_batch(agent)
    features = torch.cat([learner.encoder(batch.states[k]) for k in offsets], dim=1)
    expected = oracle(learner.objectives["aux"].head(features), batch.actions[:, 0])
    assert values(learner, batch) == pytest.approx({"action": expected.item()}, rel=1e-5)


def test_the_divergence_is_torchs():
    mean, std, prior_mean, prior_std = torch.rand(4, 3, 5) + 0.1
    expected = kl_divergence(Normal(mean, std), Normal(prior_mean, prior_std)).sum(1)
    torch.testing.assert_close(gaussian_kl(mean, std, prior_mean, prior_std), expected)


@pytest.mark.parametrize("size", [48, 84])
@pytest.mark.parametrize("encoder", ENCODER_LAYERS)
def test_a_decoder_mirrors_every_encoder(encoder, size):
    spec = EnvSpec.of_square_image(3, size, 2, "repeat", False, 1)
    decoder = mirrored_decoder(5, ObjectiveContext(spec, AgentConfig(encoder=encoder), None))
    assert decoder(torch.zeros(2, 5)).shape == (2, 6, size, size)


def test_collapse_is_measured_and_warned_of_once(caplog):
    learner, batch = make_learner("none", "simtpr"), make_batch("none")
    learner.update({"agent": batch}, 0, 1)
    learner.measure_features(batch.states[0])
    features = learner.objectives["aux"].project(learner.encoder(batch.states[0]))
    cosines = functional.cosine_similarity(features[:, None], features, dim=2)
    expected = (cosines.sum().item() - 6) / 30
    assert learner.request_metrics().result()["feature_similarity"] == pytest.approx(
        expected, rel=1e-5
    )
    assert not caplog.text
    learner.objectives["aux"].projector[0].weight.data.zero_()
    for _ in range(2):
        learner.measure_features(batch.states[0])
    assert caplog.text.count("may have collapsed: at update 1 its rank is 1 of 6") == 1
