"""How varied a sample of observations is, and what augmentation makes of some."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from paceline_learner.device_batch import Observations, concatenate, map_fields
from paceline_replay.fields import Fields, Text

_SHOWN_STATES = 6


def evenly_chosen(states: Observations, count: int) -> Observations:
    """Returns at most so many states from all over a draw, which is in the order of replay."""
    return map_fields(lambda values: values[:: -(-len(values) // count)].clone(), states)


def _fingerprints(values: Tensor) -> Tensor:
    """Returns a short row for each state. Two images with equal rows are very likely equal."""
    if values.dim() == 4:
        values = values.float()
        return torch.cat([values.sum(2), values.sum(3)], 2).flatten(1)
    return values.flatten(1).float()


def fingerprints(fields: Fields, parts: Sequence[Observations]) -> dict[str, Tensor]:
    """Returns, for each field, a short row for every state of these batches."""
    return fields.by_name(concatenate([map_fields(_fingerprints, part) for part in parts]))


def describe_observations(fields: Fields, rows: Mapping[str, Tensor]) -> dict[str, float]:
    """Counts the distinct states among `fingerprints`, and the distinct values of each field."""
    counts = {"distinct_states": len(torch.cat([*rows.values()], 1).unique(dim=0))}
    varying = (name for name, field in fields.items() if not isinstance(field, Text))
    return counts | {f"distinct_values/{name}": len(rows[name].unique(dim=0)) for name in varying}


def augmented_samples(
    fields: Fields,
    states: Observations,
    augmentations: Mapping[str, Callable[[Observations], Observations]],
    crop_pixels: int,
) -> dict[str, np.ndarray]:
    """Returns the newest frames of a few states as (N, C, H, W) arrays, by a label for each row.

    Each image has a row as it is stored, and one for each augmentation and the encoder's crop.
    """
    shown = evenly_chosen(states, _SHOWN_STATES)
    views = {"resized": shown} | {name: augment(shown) for name, augment in augmentations.items()}
    samples = {}
    for name, image in fields.images.items():
        for label, view in views.items():
            frames = fields.by_name(view)[name][:, -image.channels :]
            if crop_pixels and view is not shown:
                frames = frames[..., crop_pixels:-crop_pixels, crop_pixels:-crop_pixels]
            if image.dtype == "uint8":  # Brightness jitter makes floats of them.
                frames = frames.clamp(0, 255).byte()
            row = f"{name}, {label}" if len(fields.images) > 1 else label
            samples[row] = frames.numpy(force=True).copy()
    return samples
