"""Random changes of brightness, contrast, saturation and hue, as in LIBERO's training."""

import torch
from torch import Tensor

from paceline_learner.device_batch import Observations
from paceline_replay.fields import Fields

_LUMA_WEIGHTS = (0.299, 0.587, 0.114)
_UNCHANGED_SHARE = 0.1


def _grey(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, dim=-3)
    return _LUMA_WEIGHTS[0] * red + _LUMA_WEIGHTS[1] * green + _LUMA_WEIGHTS[2] * blue


def turn_hue(rgb: Tensor, turns: Tensor) -> Tensor:
    """Returns (..., 3, H, W) images with their hue moved by so many turns of the colour wheel."""
    red, green, blue = rgb.split(1, dim=-3)
    value = rgb.amax(-3, keepdim=True)
    chroma = value - rgb.amin(-3, keepdim=True)
    by_green_or_blue = torch.where(
        value == green, blue - red + 2 * chroma, red - green + 4 * chroma
    )
    sixths = torch.where(value == red, green - blue, by_green_or_blue) / chroma.clamp(min=1e-6)
    places = torch.cat([sixths + start for start in (5, 3, 1)], dim=-3).add(6 * turns) % 6
    return value - chroma * torch.minimum(places, 4 - places).clamp(0, 1)


def jitter_colours(
    observations: Observations, fields: Fields, strength: float, shared_by: int
) -> Observations:
    """Returns the observations with their uint8 colour images jittered, as floats from 0 to 255.

    Each run of `shared_by` consecutive observations gets one draw, and a tenth of them none.
    """
    if not strength:
        return observations
    values = dict(fields.by_name(observations))
    first = next(iter(values.values()))
    shape, device = (len(first) // shared_by, 1, 1, 1, 1), first.device
    draws = strength * (2 * torch.rand(4, *shape, device=device) - 1)
    draws = draws * (torch.rand(shape, device=device) >= _UNCHANGED_SHARE)
    brightness, contrast, saturation, turns = draws.repeat_interleave(shared_by, 1)
    for name, image in fields.images.items():
        if (image.channels, image.dtype) == (3, "uint8"):
            rgb = (values[name].unflatten(1, (-1, 3)) * (1 + brightness)).clamp(0, 255)
            rgb = (rgb + contrast * (rgb - _grey(rgb).mean((3, 4), keepdim=True))).clamp(0, 255)
            rgb = (rgb + saturation * (rgb - _grey(rgb))).clamp(0, 255)
            values[name] = turn_hue(rgb, turns).flatten(1, 2)
    return values if len(fields) > 1 else values.popitem()[1]
