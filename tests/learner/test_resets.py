"""What SPR, BBF and DrM do between updates. test_textbook.py has the updates themselves."""

import copy

import numpy as np
import pytest
import torch
from small_learners import (
    LIKE_BBF,
    batches_for,
    make_learner,
    make_plan,
    make_spec,
    moved_by,
    with_margin,
)

from paceline_learner.agents.config import BbfConfig
from paceline_learner.encoders.config import EncoderConfig
from paceline_learner.encoders.encoder import make_encoder
from paceline_replay.spec import EnvSpec
from paceline_services.acting.player import Player


def trained(agent, updates=1, aux="none", **options):
    learner = make_learner(agent, aux, agent_options=options)
    for _ in range(updates):
        learner.update(batches_for(learner), 0, 1.0)
    return learner


def moments(learner):
    states = [state for own in learner.optimizers.values() for state in own.state.values()]
    return torch.cat([moment.flatten() for state in states for moment in state.values()])


@pytest.mark.parametrize(
    ("updates", "resets"), [(196_000, [40, 80, 120]), (784_000, list(range(40, 721, 40)))]
)
def test_bbf_resets_only_while_a_whole_interval_remains(updates, resets):
    config = BbfConfig().fitted_to_run("train", updates)
    thousands = range(1, updates // 1000 + 1)
    assert [k for k in thousands if config.updates_since_reset(1000 * k) == 0] == resets
    assert config.annealed(40_000) == (10, pytest.approx(0.97))
    assert config.annealed(45_000) == (5, pytest.approx(1 - 0.03 * 0.1**0.5))
    assert config.annealed(1000 * resets[-1] + 40_001) == (3, pytest.approx(0.997))


def test_a_reset_halves_encoder_and_model_and_redraws_the_rest():
    learner = trained("bbf", **LIKE_BBF, reset_every_updates=5)
    agent, places = learner.agent, [p.data_ptr() for p in learner.modules.parameters()]
    with torch.no_grad():
        for parameter in agent.parameters():
            parameter.fill_(1000)
    agent.schedule(0, 4)
    assert moments(learner).any() and agent.predictor.bias.mean() == 1000
    agent.schedule(0, 5)
    for name, parameter in agent.named_parameters():
        kept = 500 if ".encoder." in name or name.startswith("transition") else 0
        assert (parameter - kept).abs().max() <= 1, name
    for name in ("encoder.layers.0.weight", "shared.0.weight"):
        assert not torch.equal(*(network.get_parameter(name) for network in agent.networks))
    assert not moments(learner).any()
    assert places == [p.data_ptr() for p in learner.modules.parameters()]


def test_a_reset_leaves_a_frozen_encoder_alone():
    agent = trained("bbf", **LIKE_BBF, reset_every_updates=5, encoder_mode="frozen").agent
    moved = moved_by(agent, lambda: agent.schedule(0, 5))
    assert "online.shared.0.weight" in moved
    assert not [name for name in moved if ".encoder." in name]


def test_bbf_acts_with_its_target_and_objectives_train_the_online_encoder():
    learner = trained("bbf", 2, "taco", **LIKE_BBF)
    online, target = learner.agent.networks
    assert learner.encoder is online.encoder
    sent = learner.acting_weights()["shared.0.weight"]
    assert (sent == target.shared[0].weight.numpy()).all()
    assert (sent != online.shared[0].weight.detach().numpy()).any()


def test_a_policy_that_bbf_starts_from_reaches_its_online_network():
    weights = trained("bbf", **LIKE_BBF).acting_weights()
    learner = make_learner("bbf", seed=1, agent_options=LIKE_BBF)
    learner.start_from({f"agent.acting.{name}": array for name, array in weights.items()})
    learner.agent.schedule(0, 0)
    for name, tensor in learner.agent.online.state_dict().items():
        assert (tensor.numpy() == weights[name]).all(), name


def test_weight_decay_spares_biases():
    groups = trained("bbf", weight_decay=0.1).optimizers["rainbow"].param_groups
    decays = {(p.dim() > 1, group["weight_decay"]) for group in groups for p in group["params"]}
    assert decays == {(True, 0.1), (False, 0.0)}


def test_epsilon_falls_from_one_after_warm_up():
    options = {"noisy_std": 0, "epsilon_decay_steps": 1000, "train_epsilon": 0.2}
    config = make_plan("bbf", agent_options=options).agent
    player = Player(config, make_spec("bbf"), np.random.SeedSequence(0), warmup_steps=5000)
    images = np.zeros((4000, 2, 20, 20), np.uint8)
    best = np.bincount(player.exploit(images)).argmax()
    others = [(player.explore(images, step)[0] != best).mean() for step in (5000, 5500, 9000)]
    assert others == pytest.approx([0.75, 0.6 * 0.75, 0.2 * 0.75], abs=0.03)


@pytest.mark.parametrize(
    ("encoder", "shape"),
    [
        ("nature", (64, 7, 7)),
        ("nature-padded", (64, 11, 11)),
        ("der", (64, 4, 4)),
        ("der-cropped", (64, 3, 3)),
        ("simtpr", (64, 7, 7)),
        ("impala-x4", (128, 11, 11)),
    ],
)
def test_features_fold_back_into_the_encoders_maps(encoder, shape):
    spec = EnvSpec.of_square_image(1, 84, 4, "zero", True, 3)
    network = make_encoder(EncoderConfig(encoder=encoder), spec)
    before, layout = copy.deepcopy(network.state_dict()), network.map_layout()
    torch.testing.assert_close(network.state_dict(), before)
    images = torch.randint(256, (2, 4, 84, 84), dtype=torch.uint8)
    features = network(images)
    assert network.training and layout.maps(features).shape[1:] == shape
    maps = network.layers(with_margin(encoder, images) / 255)
    torch.testing.assert_close(layout.maps(features), maps, atol=1e-4, rtol=0)
    assert torch.equal(layout.features(layout.maps(features)), features)


@pytest.mark.parametrize(("ratio", "kept"), [(0.0, 0.9), (0.25, 0.5), (0.7, 0.2)])
def test_drm_perturbs_its_linear_layers_by_its_dormant_ratio(ratio, kept):
    learner = trained("drm", perturb_every_updates=5, most_kept_share=0.9)
    agent = learner.agent
    agent.dormant_ratio.fill_(ratio)
    before = copy.deepcopy(agent)
    assert not moved_by(agent, lambda: agent.schedule(0, 4)) and moments(learner).any()
    agent.schedule(0, 5)
    draws = {}
    for name, layer in agent.named_modules():
        old = before.get_submodule(name)
        if isinstance(layer, torch.nn.Linear):
            draws[name] = fresh = (layer.weight - kept * old.weight) / (1 - kept)
            assert torch.linalg.svdvals(fresh).tolist() == pytest.approx(
                [1] * min(fresh.shape), abs=1e-4
            )
            torch.testing.assert_close(layer.bias, kept * old.bias)
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.LayerNorm):
            assert torch.equal(layer.weight, old.weight), name
    assert (draws["critic.trunk.0"] - draws["target_critic.trunk.0"]).abs().max() > 0.01
    assert not moments(learner).any()


def test_drms_noise_follows_its_schedule_from_when_it_wakes_and_reaches_the_actors(monkeypatch):
    learner = make_learner("drm", agent_options={"noise_decay_steps": 1000})
    ratios = iter([0.4, 0.1, 0.0, 0.0, 0.3])
    monkeypatch.setattr(
        "paceline_learner.agents.drm.dormant_ratio", lambda *_: torch.tensor(next(ratios))
    )
    deviations = []
    for step in (0, 4000, 4500, 9000, 9001):
        learner.update(batches_for(learner), step, 1.0)
        deviations.append(learner.acting_weights()["noise_std"].item())
    assert deviations == pytest.approx([0.8808, 1.0, 0.55, 0.1192, 0.7311], abs=1e-4)
    player = Player(learner.agent.config, make_spec("drm"), np.random.SeedSequence(0))
    player.load(learner.acting_weights() | {"noise_std": np.array(0.05, np.float32)})
    assert player.explore(np.zeros((2000, 2, 20, 20), np.uint8), 0)[0].std(0) == pytest.approx(
        [0.05] * 4, rel=0.1
    )


@pytest.mark.parametrize(
    ("agent", "options"),
    [
        ("spr", {}),
        ("bbf", LIKE_BBF | {"reset_every_updates": 2}),
        ("drm", {"perturb_every_updates": 2, "dormant_threshold": 0.7}),
    ],
)
def test_a_restored_learner_goes_on_through_a_reset_as_the_first_does(agent, options):
    first, second = trained(agent, 2, **options), make_learner(agent, seed=9, agent_options=options)
    state, digests = first.state(), []
    for learner in (first, second):
        if learner is second:
            learner.restore(state)
        for update in range(3):
            learner.update(batches_for(learner, seed=update), 10 * update, 1.0)
        digests.append(learner.weights_sha256())
    assert digests[0] == digests[1]


def test_a_fresh_actors_hidden_units_are_dormant_as_the_authors_measure_them():
    """On like states a ReLU silences about half of each hidden layer, so DrM starts asleep."""
    learner = make_learner("drm", agent_options={"hidden_size": 1024})
    batches = batches_for(learner)
    batches["agent"].states[0][:] = 200
    learner.update(batches, 0, 1.0)
    assert 0.4 < learner.request_metrics().result()["dormant_ratio"] < 0.6
    assert learner.agent.awakening_step < 0 and learner.agent.noise_std > 0.8
