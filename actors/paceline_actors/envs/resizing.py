"""Gives a batch of images the size and the channels of a field, on the device that holds them."""

import functools
from dataclasses import replace
from typing import Any

import cv2
import numpy as np

from paceline_actors.envs.arrays import Array, copy_as, namespace, upload
from paceline_actors.envs.simulator import to_frame
from paceline_replay.fields import Image

_GREY_WEIGHTS = (0.299, 0.587, 0.114)  # Of red, green and blue, as in ITU-R BT.601 and OpenCV.


def to_frames(images: Array, wanted: Image) -> Array:
    """Turns (N, H, W, C) images into new (N, *wanted.shape) frames, as `to_frame` turns one.

    On a GPU, a uint8 pixel may round to the level next to OpenCV's.
    """
    rows, height, width, channels = images.shape
    if (channels, height, width) == wanted.shape:
        return copy_as(namespace(images).moveaxis(images, -1, 1), images.dtype)
    if not isinstance(images, np.ndarray):
        return _resized_by_products(images, wanted)
    if wanted.dtype != "uint8" or height % wanted.height or width % wanted.width:
        return np.stack([to_frame(image, wanted) for image in images])
    # No pixel of the result then spans two images, so all can be shrunk as one tall image.
    tall = to_frame(
        images.reshape(-1, width, channels), replace(wanted, height=rows * wanted.height)
    )
    return np.ascontiguousarray(tall.reshape(-1, rows, *wanted.shape[1:]).swapaxes(0, 1))


def _resized_by_products(images: Any, wanted: Image) -> Any:
    """OpenCV's resizing is linear along each side, so two matrix products do the same."""
    planes, is_whole = images.moveaxis(-1, 1).float(), wanted.dtype == "uint8"
    if planes.shape[1] != wanted.channels:
        red, green, blue = (weight * planes[:, n, None] for n, weight in enumerate(_GREY_WEIGHTS))
        planes = red + green + blue
        planes = planes.round() if is_whole else planes
    if (sides := tuple(planes.shape[2:])) != wanted.shape[1:]:
        vertical, horizontal = _side_weights(sides, wanted.shape[1:], planes.device)
        planes = vertical @ (planes @ horizontal.T)
    return copy_as(planes.round().clip(0, 255) if is_whole else planes, images.dtype)


@functools.cache
def _side_weights(sides: tuple[int, ...], wanted: tuple[int, ...], device: Any) -> list[Any]:
    """Returns for each side the (new, old) matrix of what each new pixel takes of each old one."""
    # OpenCV treats both sides in another way if either grows. Doubling the columns of an identity
    # matrix asks for that way, and only repeats them.
    stretch = 2 if any(new > old for old, new in zip(sides, wanted, strict=True)) else 1
    resized = (
        cv2.resize(
            np.eye(old, dtype=np.float32), (stretch * old, new), interpolation=cv2.INTER_AREA
        )
        for old, new in zip(sides, wanted, strict=True)
    )
    return [upload(weights[:, ::stretch].copy(), device) for weights in resized]
