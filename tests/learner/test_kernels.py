"""The CPU kernels against torch's own convolutions in double precision."""

import copy

import pytest
import torch
from torch import nn

from paceline_learner.kernels.convolutions import convolve


def layers_of(channels, kernel, stride, later):
    torch.manual_seed(0)
    first = nn.Conv2d(channels, 32, kernel, stride)
    return nn.ModuleList([first, *(nn.Conv2d(32, 32, 3) for _ in range(later))])


@pytest.fixture(params=[1, 3])
def _threads(request, monkeypatch):
    monkeypatch.setattr("paceline_learner.kernels.convolutions._FLOATS_PER_THREAD", 1)
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize(
    ("size", "channels", "kernel", "stride", "later", "dtype"),
    [
        (84, 9, 3, 2, 3, torch.uint8),
        (84, 4, 5, 5, 0, torch.uint8),
        (84, 4, 5, 5, 0, torch.float32),
        *[(size, 1, 3, 2, 3, torch.uint8) for size in (15, 17, 20, 21, 48)],  # Every overhang.
    ],
)
def test_outputs_and_gradients_match(size, channels, kernel, stride, later, dtype):
    layers = layers_of(channels, kernel, stride, later)
    exact = copy.deepcopy(layers).double()
    images = torch.randint(256, (5, channels, size, size)).to(dtype)
    expected = images.double() / 255 - 0.5
    for layer in exact:
        expected = layer(expected).relu()
    expected = expected.permute(0, 2, 3, 1)
    torch.full((2_000_000,), torch.nan)  # Freed at once: what new buffers may then hold.
    maps = convolve(images, 0.5, layers, side := expected.shape[1])
    assert (maps - expected).norm() < 5e-6 * expected.norm()
    with torch.no_grad():
        assert torch.equal(convolve(images, 0.5, layers, side), maps)

    blame = torch.randn_like(maps)
    maps.backward(blame)
    expected.backward(blame.double())
    # Rounding can flip a ReLU whose input is all but zero, which the larger cases have.
    tolerance = 5e-3 if size > 21 and later else 2e-5
    for ours, theirs in zip(layers.parameters(), exact.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < tolerance * theirs.grad.norm()


def test_a_nan_weight_is_not_hidden_by_a_relu():
    layers = layers_of(3, 3, 2, 2)
    layers[0].bias.data[7] = torch.nan
    assert convolve(torch.zeros(2, 3, 20, 20, dtype=torch.uint8), 0.5, layers, 5).isnan().all()
