import colorsys

import numpy as np
import torch

from paceline_learner.colour_jitter import jitter_colours, turn_hue
from paceline_replay.fields import Fields, Image, Vector


def test_hue_turns_as_in_the_standard_library():
    rng = np.random.default_rng(0)
    colours, turns = rng.integers(4, size=(200, 3)) * 85.0, rng.uniform(-0.5, 0.5, 200)
    turned = turn_hue(torch.tensor(colours)[..., None, None], torch.tensor(turns).view(-1, 1, 1, 1))
    for colour, turn, found in zip(colours, turns, turned.flatten(1), strict=True):
        hue, saturation, value = colorsys.rgb_to_hsv(*colour)
        assert np.allclose(found, colorsys.hsv_to_rgb((hue + turn) % 1, saturation, value))


def test_a_window_shares_one_draw_and_only_colour_images_change():
    torch.manual_seed(0)
    fields = Fields({"front": Image(3, 2, 2), "grey": Image(1, 2, 2), "state": Vector(2)})
    images = torch.full((2000, 3, 2, 2), 100, dtype=torch.uint8)
    given = {"front": images, "grey": images, "state": torch.ones(2000, 2)}
    jittered = jitter_colours(given, fields, 0.3, shared_by=2)
    assert jittered["grey"] is images and jittered["state"] is given["state"]
    first, second = jittered["front"][:, 0, 0, 0].view(-1, 2).T
    assert torch.equal(first, second)
    assert 70 <= first.min() < 72 and 128 < first.max() <= 130
    assert 0.07 < ((first - 100).abs() < 1e-3).float().mean() < 0.13
