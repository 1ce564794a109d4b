"""Which pixels of a frame each plain convolutional encoder reads."""

import numpy as np
import pytest
import torch

import paceline
from learner.encoders.config import EncoderConfig
from learner.encoders.encoder import make_encoder
from replay.fields import Fields, Image
from replay.spec import EnvSpec


@pytest.mark.parametrize(
    ("name", "size", "read"),
    [
        ("der", 84, 75),
        ("der", 75, 75),
        ("drqv2", 84, 83),
        ("small", 48, 48),
        ("nature", 84, 84),
        ("nature-padded", 84, 84),
    ],
)
def test_the_rows_and_columns_that_reach_the_features(name, size, read):
    torch.manual_seed(0)
    spec = EnvSpec(Fields({"image": Image(1, size, size)}), 1, "repeat", False, 1)
    images = (255 * torch.rand(8, 1, size, size)).requires_grad_()
    make_encoder(EncoderConfig(encoder=name), spec)(images).sum().backward()
    expected = torch.zeros(size, size, dtype=torch.bool)
    expected[:read, :read] = True
    assert torch.equal(images.grad.abs().sum((0, 1)) > 0, expected)


@pytest.mark.parametrize(("size", "is_seen"), [(84, False), (75, True)])
def test_the_der_encoder_sees_breakouts_paddle_only_in_smaller_frames(size, is_seen):
    right, left = 2, 3  # The ball is never served, so nothing else moves.
    with paceline.make_env("atari:Breakout", seed=0, size=size, frame_stack=1) as env:
        env.reset()
        images = np.array([env.step(action)[0] for action in [right] * 12 + [left] * 12])
    features = make_encoder(EncoderConfig(encoder="der"), env.env_spec)(torch.tensor(images))
    assert np.ptp(images, axis=0).any()
    assert torch.allclose(features, features[:1], atol=1e-6) != is_seen
