"""Reads a Gymnasium observation space as named fields, and checks each observation against it."""

import functools
import operator
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from paceline_actors.config import EnvConfig
from paceline_actors.envs.gym_actions import UNBOUNDED
from paceline_actors.envs.simulator import as_array, to_frame
from paceline_actors.tasks import Task
from paceline_base.errors import InputError
from paceline_replay.fields import Field, Fields, Image, Text, Vector

_SMALLEST_IMAGE_SIDE = 16  # A smaller array is a table of numbers, unless it is of uint8.
_MOST_CHANNELS = 16
_FEWEST_LEVELS = 64  # That a uint8 image needs, to be shrunk as uint8.
_MOST_NUMBERS = 4096  # In a vector, and bytes in a text.
_LEAST_TEXT_BYTES = 256
_NOTICEABLE_ASPECT = 1.35  # Beyond 4:3.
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

    def value_in(self, observation: Any) -> Any:
        try:
            return functools.reduce(operator.getitem, self.path, observation)
        except (LookupError, TypeError):
            raise ValueError(f"an observation that lacks {self.name}") from None

    def read(self, observation: Any, field: Field, rows: int | None = None) -> np.ndarray:
        """Returns the field's value in one observation, or its values in a batch of so many rows.

        Raises ValueError, with what the environment returned.
        """
        value = self.value_in(observation)
        if isinstance(field, Text):
            texts = [value] if rows is None else list(value)
            if len(texts) != (rows or 1) or not all(isinstance(text, str) for text in texts):
                raise ValueError(f"{self.name}={value!r:.60}, which is not text")
            values = np.stack([field.encode(text) for text in texts])
        elif isinstance(field, Image):
            images = self._checked(as_array(value), field, rows)
            values = np.stack([to_frame(self.channels_last(image), field) for image in images])
        else:
            values = self._flattened(self._checked(as_array(value), field, rows))
        return values[0] if rows is None else values

    def channels_last(self, image: np.ndarray) -> np.ndarray:
        return image.transpose(1, 2, 0) if self._is_channels_first else image

    def _flattened(self, values: np.ndarray) -> np.ndarray:
        """Returns a row of numbers for each value, as Gymnasium's `flatten` would."""
        numbers = values.reshape(len(values), -1)
        if isinstance(self.space, spaces.Box | spaces.MultiBinary):
            return numbers
        lows, counts = self._choices
        one_hot = np.zeros((len(values), counts.sum()), np.float32)
        np.put_along_axis(one_hot, numbers - lows + counts.cumsum() - counts, 1, axis=1)
        return one_hot

    @functools.cached_property
    def _choices(self) -> tuple[np.ndarray, np.ndarray]:
        """The least value of each number of a space of whole numbers, and how many it can take."""
        space = self.space
        if isinstance(space, spaces.MultiBinary):
            return np.array([0]), np.array([2])
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return np.ravel(space.start).astype(np.int64), np.ravel(counts).astype(np.int64)

    def _checked(self, array: np.ndarray, field: Field, rows: int | None) -> np.ndarray:
        """Returns the values with a first axis of rows, also for one observation."""
        space, what = self.space, self.name if self.path else "an observation"
        shape = space.shape if rows is None else (rows, *space.shape)
        fits_type = (
            array.dtype == np.uint8 if field.dtype == "uint8" else array.dtype.kind in "biuf"
        )
        if array.shape != shape or not fits_type:
            raise ValueError(
                f"{what} of shape {array.shape} and type {array.dtype}, "
                f"where its space declares shape {shape} and type {space.dtype}"
            )
        values = array[None] if rows is None else array
        if field.dtype == "uint8":
            return values
        if not isinstance(space, spaces.Box):
            (lows, counts), numbers = self._choices, values.reshape(len(values), -1)
            if not ((numbers % 1 == 0) & (lows <= numbers) & (numbers < lows + counts)).all():
                raise ValueError(f"{what} of {array!r:.60}, which is not in {space}")
            return values.astype(np.int64)
        if isinstance(field, Image):
            low, high = (
                -FAR if field.low is None else field.low,
                FAR if field.high is None else field.high,
            )
            values = np.nan_to_num(values.astype(np.float32), nan=np.nan, posinf=high, neginf=low)
        if not np.abs(values, dtype=np.float64).max() < 2 * FAR:
            raise ValueError(f"{what} with a number that is not finite")
        return values.astype(np.float32)


def leaves(space: Any, path: tuple[Any, ...] = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(part, (*path, key))
    else:
        yield Leaf(path, space)


class FieldReader:
    """Chooses the fields that an agent gets of one environment's observation space.

    Attributes:
        warnings: What the user should hear of that choice before a run.
    """

    def __init__(self, space: Any, config: EnvConfig, task: Task) -> None:
        kept = [
            leaf for leaf in leaves(space) if config.pixels is not False or not leaf.image_shape
        ]
        if not kept or len({leaf.name for leaf in kept}) < len(kept):
            problem = "two fields of one name" if kept else "no field that env.pixels allows"
            raise InputError(f"{task} observes {problem}: {space}.")
        first = kept[0]
        is_one_picture = first.image_shape and not first.path and first.space.dtype == np.uint8
        keeps_aspect = not is_one_picture if config.keep_aspect is None else config.keep_aspect
        try:
            self._parts = [(leaf, leaf.field(config, keeps_aspect)) for leaf in kept]
        except InputError as error:
            raise InputError(f"{task} {error}") from None
        self.leaves, self.warnings = kept, list[str]()
        self.fields = Fields({leaf.name: field for leaf, field in self._parts})
        if config.keep_aspect is None and is_one_picture and first.image_shape:
            height, width, _ = first.image_shape
            if max(height / width, width / height) > _NOTICEABLE_ASPECT:
                self.warnings = [
                    f"The {width}×{height} image is squashed into a square. env.keep_aspect=true "
                    "leaves its shape as it is."
                ]

    def read(self, observation: Any, rows: int | None = None) -> dict[str, np.ndarray]:
        """Returns each field's value, as `Leaf.read` does."""
        return {leaf.name: leaf.read(observation, field, rows) for leaf, field in self._parts}

    def first_value(self, observation: Any) -> Any:
        """Returns the first field as the environment gave it, or None if that is missing."""
        with suppress(ValueError):
            return self.leaves[0].value_in(observation)
