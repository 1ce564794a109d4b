"""The encoder `tiny`, and the choice of bfloat16 that makes it fast."""

import copy

import pytest
import torch
from scipy import fft
from small_learners import make_learner
from torch import nn

from paceline_learner.encoders.tiny import CosinePooling, TinyConvolutions


def test_cosine_pooling_keeps_the_lowest_frequencies_of_each_map():
    maps = torch.randn(3, 5, 6, 8, generator=torch.Generator().manual_seed(0))
    expected = fft.dctn(maps.numpy(), axes=(2, 3))[..., :4, :4] / (4 * 48**0.5)
    assert CosinePooling(6, 8, 4)(maps).numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-4), (True, 0.15)])
def test_it_convolves_the_newest_frame_and_the_amplified_differences(bf16, tolerance):
    torch.manual_seed(0)
    encoder = TinyConvolutions((6, 16, 24), frame_channels=2)
    exact = nn.Sequential(*copy.deepcopy(encoder)).double()
    pixels = torch.randint(256, (40, 6, 16, 24), dtype=torch.uint8)
    oldest, older, newest = (pixels.double() / 255).chunk(3, 1)
    seen = torch.cat([12 * (older - oldest), 12 * (newest - older), 4 * (newest - 0.4)], 1)
    expected = exact(seen).permute(0, 2, 3, 1).flatten(1)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
        found = encoder.encode(pixels).float()
    assert (found - expected).norm() < tolerance / 10 * expected.norm()
    for features in (found, expected):
        features.square().sum().backward()
    for ours, theirs in zip(encoder.parameters(), exact.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < tolerance * theirs.grad.norm()


@pytest.mark.parametrize("has_instructions", [True, False])
def test_bf16_auto_follows_the_processor(has_instructions, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_instructions})
    assert make_learner("drqv2", learner_options={"bf16": "auto"}).encoder.bf16 is has_instructions
