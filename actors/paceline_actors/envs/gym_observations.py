"""Reads a Gymnasium observation space as named fields, and checks each observation against it."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from paceline_actors.config import EnvConfig
from paceline_actors.envs.gym_actions import UNBOUNDED
from paceline_actors.envs.simulator import as_array, to_frame
from paceline_base.errors import InputError
from paceline_replay.fields import Field, Image, Text, Vector

_SMALLEST_IMAGE_SIDE = 16  # A smaller array is a table of numbers, unless it is of uint8.
_MOST_CHANNELS = 16
_FEWEST_LEVELS = 64  # That a uint8 image needs, to be shrunk as uint8.
_MOST_NUMBERS = 4096  # In a vector, and bytes in a text.
_LEAST_TEXT_BYTES = 256
FAR = 1e30  # Stands for the infinite depth of a ray that hits nothing.
_VECTOR_SPACES = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@dataclass(frozen=True)
class Leaf:
    """A leaf is one array, number or text within an observation."""

    path: tuple[Any, ...]  # The keys and indices that lead to it.
    space: Any

    @property
    def name(self) -> str:
        return ".".join(map(str, self.path)) or "state"

    @functools.cached_property
    def image_shape(self) -> tuple[int, int, int] | None:
        """Returns the leaf's height, width and channels, or None if it is no image."""
        if not isinstance(self.space, spaces.Box) or len(shape := self.space.shape) not in (2, 3):
            return None
        first, *rest = shape
        height, width, channels = (*rest, first) if self._is_channels_first else (*shape, 1)[:3]
        is_picture = self.space.dtype == np.uint8 and channels in (1, 3)
        is_large = min(height, width) >= _SMALLEST_IMAGE_SIDE and channels <= _MOST_CHANNELS
        return (height, width, channels) if is_picture or is_large else None

    @property
    def _is_channels_first(self) -> bool:
        shape = self.space.shape
        return (
            len(shape) == 3
            and shape[2] not in (1, 3)
            and (shape[0] in (1, 3) or shape[0] < shape[2])
        )

    def field(self, config: EnvConfig, keeps_aspect: bool) -> Field:
        if self.image_shape:
            return self._image_field(*self.image_shape, config, keeps_aspect)
        if isinstance(self.space, spaces.Text):
            length = self.space.max_length  # In characters, of up to four bytes.
            return Text(min(4 * length, max(length, _LEAST_TEXT_BYTES), _MOST_NUMBERS))
        if (
            isinstance(self.space, _VECTOR_SPACES)
            and 0 < spaces.flatdim(self.space) <= _MOST_NUMBERS
        ):
            return Vector(spaces.flatdim(self.space))
        raise InputError(
            f"observes {self.space}{f' as {self.name}' * bool(self.path)}, but Paceline takes "
            f"images shaped (H, W), (H, W, C) or (C, H, W), vectors of up to {_MOST_NUMBERS} "
            "numbers, and Gymnasium's Text. Its TransformObservation and FilterObservation "
            "wrappers can help."
        )

    def _image_field(
        self, height: int, width: int, channels: int, config: EnvConfig, keeps_aspect: bool
    ) -> Image:
        scale = min(1, config.size / min(height, width))
        sides = (
            (round(scale * height), round(scale * width)) if keeps_aspect else (config.size,) * 2
        )
        channels = 1 if config.grayscale and channels == 3 else channels
        low, high = float(self.space.low.min()), float(self.space.high.max())
        is_shrunk = sides[0] < height or sides[1] < width
        # Shrinking averages pixels, and rounding would then erase a lone 1 among zeros.
        needs_fractions = is_shrunk and high - low < _FEWEST_LEVELS
        if self.space.dtype == np.uint8 and (config.round_small_images or not needs_fractions):
            return Image(channels, *sides)
        has_low, has_high = low > -UNBOUNDED, -UNBOUNDED < low < high < UNBOUNDED
        return Image(
            channels, *sides, "float32", low if has_low else None, high if has_high else None
        )

    def read(self, observation: Any, field: Field) -> np.ndarray:
        """Raises ValueError, with what the environment returned."""
        try:
            value = functools.reduce(operator.getitem, self.path, observation)
        except (LookupError, TypeError):
            raise ValueError(f"an observation that lacks {self.name}") from None
        if isinstance(field, Text):
            if not isinstance(value, str):
                raise ValueError(f"{self.name}={value!r:.60}, which is not text")
            return field.encode(value)
        array = self._checked(as_array(value), field)
        if isinstance(field, Image):
            return to_frame(self.channels_last(array), field)
        return (
            array.ravel()
            if isinstance(self.space, spaces.Box)
            else np.asarray(spaces.flatten(self.space, array))
        )

    def channels_last(self, image: np.ndarray) -> np.ndarray:
        return image.transpose(1, 2, 0) if self._is_channels_first else image

    def _checked(self, array: np.ndarray, field: Field) -> np.ndarray:
        space, what = self.space, self.name if self.path else "an observation"
        fits_type = (
            array.dtype == np.uint8 if field.dtype == "uint8" else array.dtype.kind in "biuf"
        )
        if array.shape != space.shape or not fits_type:
            raise ValueError(
                f"{what} of shape {array.shape} and type {array.dtype}, "
                f"where its space declares shape {space.shape} and type {space.dtype}"
            )
        if field.dtype == "uint8":
            return array
        if not isinstance(space, spaces.Box):
            if not space.contains(whole := array.astype(space.dtype)) or (whole != array).any():
                raise ValueError(f"{what} of {array!r:.60}, which is not in {space}")
            return whole
        if isinstance(field, Image):
            low, high = (
                -FAR if field.low is None else field.low,
                FAR if field.high is None else field.high,
            )
            array = np.nan_to_num(array.astype(np.float32), nan=np.nan, posinf=high, neginf=low)
        if not (np.abs(array.astype(np.float64)) < 2 * FAR).all():
            raise ValueError(f"{what} with a number that is not finite")
        return array.astype(np.float32)


def leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield Leaf(path, space)
