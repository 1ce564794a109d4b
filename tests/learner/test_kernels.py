"""The CPU kernels against torch's own convolutions in double precision."""

import copy

import pytest
import torch
from torch import nn

from paceline_learner.kernels.convolutions import convolve
from paceline_learner.kernels.patches import convolve_patches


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
        (21, 4, 3, 2, 3, torch.float32),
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
    tolerance = 5e-3 if size > 21 else 2e-5
    for ours, theirs in zip(layers.parameters(), exact.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < tolerance * theirs.grad.norm()


def test_a_nan_weight_is_not_hidden_by_a_relu():
    layers = layers_of(3, 3, 2, 2)
    layers[0].bias.data[7] = torch.nan
    assert convolve(torch.zeros(2, 3, 20, 20, dtype=torch.uint8), 0.5, layers, 5).isnan().all()


@pytest.mark.usefixtures("_threads")
@pytest.mark.parametrize(
    ("shape", "grid"),
    [
        ((4, 84, 84), (4, 4)),  # Padded to 100.
        ((4, 84, 84), (3, 3)),  # Cut to 75.
        ((3, 50, 27), (2, 3)),  # The last column of patches is all black.
        ((1, 7, 58), (1, 2)),
    ],
)
def test_patch_layers_match_convolutions_of_the_padded_image(shape, grid):
    torch.manual_seed(0)
    layers = nn.ModuleList([nn.Conv2d(shape[0], 32, 5, 5), nn.Conv2d(32, 64, 5, 5)])
    exact = copy.deepcopy(layers).double()
    images = torch.randint(256, (19, *shape), dtype=torch.uint8)
    edges = (0, 25 * grid[1] - shape[2], 0, 25 * grid[0] - shape[1])
    expected = nn.functional.pad(images, edges).double() / 255
    expected = exact[1](exact[0](expected).relu()).relu().permute(0, 2, 3, 1)
    with torch.inference_mode():
        without_gradients = convolve_patches(images, *layers, grid)
    maps = convolve_patches(images, *layers, grid)
    assert torch.equal(without_gradients, maps)
    assert (maps - expected).norm() < 1e-6 * expected.norm()

    blame = torch.randn_like(maps)
    maps.backward(blame)
    expected.backward(blame.double())
    for ours, theirs in zip(layers.parameters(), exact.parameters(), strict=True):
        assert (ours.grad - theirs.grad).norm() < 1e-5 * theirs.grad.norm()

    layers[0].weight.data[7] = torch.nan
    assert convolve_patches(images, *layers, grid)[:, 0, 0].isnan().all()
