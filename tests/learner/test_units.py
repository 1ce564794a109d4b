"""The same updates give the same policy, whatever the units of observations and rewards.

The units are powers of two, so that rescaling rounds nothing and the weights must be equal.
"""

from dataclasses import replace

import numpy as np
import pytest
import torch
from small_learners import batches_for, make_plan, make_spec

from paceline_learner.agents.actor_priorities import n_step_errors
from paceline_learner.agents.reward_unit import RewardUnit
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.config import EncoderConfig
from paceline_learner.encoders.encoder import make_encoder, start_input_statistics
from paceline_learner.encoders.input_statistics import RunningRange, UnitFreeNormaliser
from paceline_learner.learner import Learner
from paceline_learner.state import to_arrays
from paceline_replay.fields import Fields, Image, Vector

UNIT_FREE = {"normalise_observations": True, "normalise_rewards": True, "field_size": 8}
FITTED = {"value_min": None, "value_max": None}
IN_REWARDS = ("rewards", "returns_to_go", "mean_absolute_reward")


def spec_of(agent):
    spec = make_spec(agent)
    board = spec.fields["image"]
    depth = replace(board, dtype="float32", low=None, high=None)
    return replace(spec, fields=Fields({"board": board, "depth": depth, "state": Vector(2)}))


def trained(agent, aux, options, lit, unit):
    """Returns a learner after three updates, and its last metrics. A lit cell of its board holds
    `lit`, and all else is in multiples of `unit`, or of its inverse."""
    options = UNIT_FREE | options | ({"return_scale": 8 * unit} if agent == "dt" else {})
    learner = Learner(make_plan(agent, aux, options), spec_of(agent), torch.device("cpu"), seed=0)

    def observed(images):
        state = images[..., :2, 0].flatten(-2) * torch.tensor([unit, 1 / unit] * 2)
        return {"board": (images > 200).byte() * lit, "depth": images / unit, "state": state}

    for seed in range(3):
        batches = batches_for(learner, seed=seed)
        for batch in batches.values():
            batch.states = {key: observed(images) for key, images in batch.states.items()}
            batch.columns |= {n: batch.columns[n] * unit for n in IN_REWARDS if n in batch.columns}
        step = learner.update(batches, seed, 1.0)
    return learner, step.metrics


@pytest.mark.parametrize(
    ("agent", "aux", "options"),
    [
        *((name, "none", {}) for name in ("drqv2", "drm", "sac", "btr", "r2d2")),
        *((name, "none", FITTED) for name in ("rainbow", "spr", "bbf")),
        *((name, "none", {}) for name in ("td3bc", "cql", "iql", "dt", "bc", "bc-transformer")),
        ("mrq", "none", {"vector_encoder": "mrq"}),
        ("mrq", "none", {"vector_encoder": "mrq", "debiased": True, "age_decay": 1}),
        ("rainbow", "taco", FITTED),
        ("none", "td3bc", {}),
        ("drqv2", "none", {"encoder_mode": "frozen"}),
    ],
)
def test_no_agent_depends_on_units(agent, aux, options):
    plain, plain_metrics = trained(agent, aux, options, lit=255, unit=1.0)
    for unit in (2.0**-20, 2.0**20):
        scaled, metrics = trained(agent, aux, options, lit=1, unit=unit)
        expected = dict(plain.modules.named_parameters())
        for name, weight in scaled.modules.named_parameters():
            assert torch.equal(weight, expected[name]), name
        if "q_value" in metrics:
            assert metrics["q_value"] == unit * plain_metrics["q_value"] != 0


def test_the_unit_of_reward_is_the_root_mean_square_of_those_that_are_not_zero():
    unit = RewardUnit()
    batch = DeviceBatch({}, {"rewards": torch.zeros(4, 2)})
    unit.add(batch.rewards)
    assert unit.size == 0 and not unit.applied_to(batch, {}).rewards.any()
    unit.add(torch.tensor([[0, 1e-30], [0, 0]]))
    unit.add(torch.tensor([[0, 0], [-7e-30, 0]]))
    assert unit.size.item() / 1e-30 == pytest.approx(5)


def test_actors_give_priorities_in_the_unit_of_their_values():
    def errors(unit, **recorded):
        steps = [{"action_values": [1, 2], "rewards": 3 * unit, "flags": 0} | recorded] * 2
        return n_step_errors(steps, n_step=1, discount=0.5)

    assert errors(1)[0] == errors(1e6, reward_unit=1e6)[0] == 3 + 0.5 * 2 - 1
    assert np.isnan(errors(1, reward_unit=0)).all()


@pytest.mark.parametrize(("centre", "spread"), [(0, 1e-25), (0, 1e25), (1e6, 100), (-3, 1)])
def test_a_number_of_any_size_is_standardised_and_a_constant_gives_zero(centre, spread):
    drawn = torch.randn(512, generator=torch.Generator().manual_seed(0))
    vectors = torch.stack([centre + spread * drawn, torch.full((512,), centre + spread)], dim=1)
    normaliser = UnitFreeNormaliser(2)
    assert not normaliser.eval()(vectors).any()
    standard = normaliser.train()(vectors)
    expected = (drawn - drawn.mean()) / drawn.std(correction=0)
    assert torch.allclose(standard[:, 0], expected, atol=1e-3) and not standard[:, 1].any()


def test_each_channel_is_stretched_alone_and_infinity_sets_no_bound():
    older = [[10.0, 20, 30], [5, 5, 5], [-1, 1e30, 0]]
    newer = [[20.0, 20, 60], [5, 5, 5], [-1e30, 3, 0]]
    stretched = RunningRange(channels=3, frame_stack=2)(torch.tensor([older + newer])[:, :, None])
    expected = [[0, 0.2, 0.4], [0, 0, 0], [0, 1, 0.25], [0.2, 0.2, 1], [0, 0, 0], [0, 1, 0.25]]
    assert torch.allclose(stretched[0, :, 0] / 255, torch.tensor(expected))


def test_an_image_that_spans_all_bytes_is_left_as_it_is():
    images = torch.arange(256, dtype=torch.uint8).view(4, 1, 8, 8)
    stretched = RunningRange(channels=1, frame_stack=1)(images)
    assert stretched.dtype == torch.uint8 and torch.equal(stretched, images)


def test_a_frozen_encoder_keeps_the_statistics_that_it_was_trained_with():
    fields = Fields({"image": Image(1, 20, 20), "state": Vector(2)})
    config = EncoderConfig(encoder="small", normalise_observations=True, encoder_mode="frozen")
    encoder = make_encoder(config, replace(make_spec("drqv2"), fields=fields, frame_stack=1))

    def statistics_after(size):
        values = {"image": torch.randint(size, (8, 1, 20, 20)), "state": size * torch.rand(8, 2)}
        start_input_statistics(encoder, DeviceBatch({0: values}, {}))
        encoder(values)
        return to_arrays(dict(encoder.named_buffers()))

    first = statistics_after(2)
    assert first["parts.0.range.high"] == 1
    np.testing.assert_equal(statistics_after(200), first)


def test_an_actors_rescaling_follows_statistics_that_are_loaded_in_place():
    vectors, images = UnitFreeNormaliser(1).eval(), RunningRange(1, 1).eval()
    vector, image = torch.tensor([[6.0]]), torch.tensor([[[[10.0]]]])
    for deviation, high in ((2, 51), (3, 85)):
        # A player loads weights through NumPy, so torch does not know that they have changed.
        vectors.variance.numpy()[:], vectors.is_idle.numpy()[:] = deviation**2, 0
        images.low.numpy()[:], images.high.numpy()[:] = 0, high
        assert vectors(vector).item() == pytest.approx(6 / deviation)
        assert images(image).item() == pytest.approx(255 * 10 / high)
