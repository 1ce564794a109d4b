"""Every encoder's tuned CPU path against plain layers in double precision, on real frames.

Their flat backgrounds make rounding errors add up, where those of random images cancel.
"""

import copy
import functools

import numpy as np
import pytest
import torch
from small_learners import with_margin
from torch import nn

import paceline
from paceline_learner.encoders.config import ENCODER_LAYERS, EncoderConfig
from paceline_learner.encoders.encoder import make_encoder

LONG = pytest.mark.long


@functools.cache
def play(task, count):
    with paceline.make_env(task, seed=0) as env:
        env.reset()
        images = [env.step(env.action_space.sample())[0] for _ in range(count)]
    return env.env_spec, torch.tensor(np.array(images))


def relative_error(ours, exact):
    ours, exact = (torch.cat([part.flatten() for part in own]) for own in (ours, exact))
    return ((ours - exact).norm() / exact.norm()).item()


@pytest.mark.parametrize("name", ENCODER_LAYERS)
@pytest.mark.parametrize(
    ("task", "count"),
    [
        ("atari:Pong", 32),
        pytest.param("atari:Pong", 128, marks=LONG),
        pytest.param("dmc:cartpole_balance", 32, marks=LONG),
    ],
)
def test_features_gradients_and_statistics_match(name, task, count):
    spec, images = play(task, count)
    torch.manual_seed(0)
    encoder = make_encoder(EncoderConfig(encoder=name), spec)
    for layer in encoder.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.ones_(layer.weight)  # At zero, a block's branch would not count.
    exact = copy.deepcopy(encoder.layers).double().to(memory_format=torch.contiguous_format)
    centre = 0.5 if name in ("drqv2", "small", "mrq", "squint") else 0
    seen = with_margin(name, images.double()) / 255 - centre
    if name == "tiny":
        frames = seen.unflatten(1, (spec.frame_stack, -1))
        seen = torch.cat([12 * frames.diff(dim=1), 4 * (frames[:, -1:] - 0.4)], 1).flatten(1, 2)
    expected = exact(seen).permute(0, 2, 3, 1).flatten(1)
    features = encoder(images.contiguous(memory_format=torch.channels_last))
    blame = torch.randn_like(features)
    gradients = torch.autograd.grad(features, list(encoder.parameters()), blame)
    exact_gradients = torch.autograd.grad(expected, list(exact.parameters()), blame.double())
    assert relative_error([features], [expected]) < 2e-5
    # Rounding can flip a ReLU whose input is all but zero.
    assert relative_error(gradients, exact_gradients) < 1e-2
    for ours, theirs in zip(encoder.buffers(), exact.buffers(), strict=True):
        assert relative_error([ours.double()], [theirs.double()]) < 2e-5
