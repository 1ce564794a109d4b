"""Restates stored encoders in today's terms, so that they compute what they did.

It applies to settings of format 1, to policies and encoders before format 3, and to checkpoints
before format 4. It imports no torch.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from paceline_learner.encoders.config import CROPPED_SUFFIX, ENCODERS, covering_side


def name_without_padding(encoder: str, image_sides: Iterable[int] | None) -> str:
    """Returns today's name for an encoder that took images of these sides unpadded.

    The name stays where padding adds nothing. `image_sides` is None if they are not known.
    """
    is_covered = image_sides is not None and all(
        covering_side(encoder, side) == side for side in image_sides
    )
    cropped = encoder + CROPPED_SUFFIX
    return cropped if cropped in ENCODERS and not is_covered else encoder


def with_added_buffers(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Adds the buffers of today's vector and text encoders, at values that change no output."""
    added = {}
    for name, array in arrays.items():
        normaliser, text = name.removesuffix(".variance"), name.removesuffix(".convolution.weight")
        if f"{normaliser}.batches" in arrays:
            added[f"{normaliser}.is_idle"] = np.zeros_like(array)
        if f"{text}.embedding.weight" in arrays and f"{text}.norm.weight" in arrays:
            added[f"{text}.order_weight"] = np.zeros((), array.dtype)
    return {**arrays, **added}
