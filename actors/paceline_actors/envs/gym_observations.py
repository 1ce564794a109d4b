"""Reads a Gymnasium observation space as named fields, and checks each observation against it."""

import functools
import operator
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from paceline_actors.config import EnvConfig
from paceline_actors.envs.arrays import Array, beside, copy_as, is_on_gpu, namespace
from paceline_actors.envs.gym_actions import UNBOUNDED
from paceline_actors.envs.resizing import to_frames
from paceline_actors.envs.simulator import as_array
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
# Takes whether a check passed, as an array of one boolean, and a function that words its failure.
Require = Callable[[Array, Callable[[], str]], None]


def _require_at_once(is_valid: Array, problem: Callable[[], str]) -> None:
    if not is_valid:
        raise ValueError(problem())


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

    def read(
        self,
        observation: Any,
        field: Field,
        rows: int | None = None,
        require_later: Require | None = None,
    ) -> Array:
        """Returns the field's value in one observation, or its values in a batch of so many rows.

        Raises ValueError, with what the environment returned. With `require_later`, a tensor on a
        GPU stays there, and that function gets the checks that would have to wait for its numbers.
        """
        value = self.value_in(observation)
        if isinstance(field, Text):
            texts = [value] if rows is None else list(value)
            if len(texts) != (rows or 1) or not all(isinstance(text, str) for text in texts):
                raise ValueError(f"{self.name}={value!r:.60}, which is not text")
            values = np.stack([field.encode(text) for text in texts])
            return values[0] if rows is None else values
        if require_later and is_on_gpu(value):
            values, require = self._as_rows(value.detach(), field, rows), require_later
        else:
            values, require = self._as_rows(as_array(value), field, rows), _require_at_once
        if not isinstance(self.space, spaces.Box):
            values = self._choices_as_numbers(values, require)
        elif field.dtype != "uint8":
            values = self._finite_floats(values, field, require)
        if isinstance(field, Image):
            images = (
                namespace(values).moveaxis(values, 1, -1) if self._is_channels_first else values
            )
            values = to_frames(images if images.ndim == 4 else images[..., None], field)
        else:
            values = values.reshape(len(values), -1)
        return values[0] if rows is None else values

    def channels_last(self, image: np.ndarray) -> np.ndarray:
        return image.transpose(1, 2, 0) if self._is_channels_first else image

    @property
    def _subject(self) -> str:
        return self.name if self.path else "an observation"

    def _as_rows(self, array: Array, field: Field, rows: int | None) -> Array:
        """Checks the shape and the type, and gives even one observation a first axis of rows."""
        space, xp = self.space, namespace(array)
        shape = space.shape if rows is None else (rows, *space.shape)
        is_real = array.dtype.kind in "biuf" if xp is np else not array.is_complex()
        if array.shape != shape or not (
            array.dtype == xp.uint8 if field.dtype == "uint8" else is_real
        ):
            raise ValueError(
                f"{self._subject} of shape {tuple(array.shape)} and type {array.dtype}, "
                f"where its space declares shape {shape} and type {space.dtype}"
            )
        return array[None] if rows is None else array

    def _finite_floats(self, values: Array, field: Field, require: Require) -> Array:
        xp = namespace(values)
        if isinstance(field, Image):
            low = -FAR if field.low is None else field.low
            high = FAR if field.high is None else field.high
            values = xp.nan_to_num(copy_as(values, xp.float32), nan=np.nan, posinf=high, neginf=low)
        largest = abs(xp.asarray(values, dtype=xp.float64)).max()
        require(largest < 2 * FAR, lambda: f"{self._subject} with a number that is not finite")
        return copy_as(values, xp.float32)

    def _choices_as_numbers(self, values: Array, require: Require) -> Array:
        """Returns a row of numbers for each value of a space of whole numbers, as Gymnasium's
        `flatten` would."""
        numbers = values.reshape(len(values), -1)
        if isinstance(self.space, spaces.MultiBinary):
            is_valid = ((numbers == 0) | (numbers == 1)).all(1)
        else:
            parts, choices = beside(self._one_hot_columns, values)
            is_chosen = numbers[:, parts] == choices
            is_valid, numbers = is_chosen.sum(1) == numbers.shape[1], is_chosen

        def problem() -> str:
            wrong = values[~is_valid][0].tolist()
            return f"{self._subject} of {wrong!r:.60}, which is not in {self.space}"

        require(is_valid.all(), problem)
        return copy_as(numbers, namespace(values).float32)

    @functools.cached_property
    def _one_hot_columns(self) -> np.ndarray:
        """Holds the number that each column of the one-hot code reads, and the choice it marks."""
        space = self.space
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        choices = [
            (part, low + choice)
            for part, low in enumerate(np.ravel(space.start).tolist())
            for choice in range(counts[part])
        ]
        return np.array(choices, np.int64).T.copy()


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

    def read_on_gpu(
        self, observations: Any, rows: int, model: Array, require_later: Require
    ) -> dict[str, Array]:
        """Returns each field's values on the GPU of the tensor `model`, without waiting for it."""
        read = {
            leaf.name: leaf.read(observations, field, rows, require_later)
            for leaf, field in self._parts
        }
        return {
            name: part if is_on_gpu(part) else beside(part, model) for name, part in read.items()
        }

    def find_tensor(self, observation: Any) -> Any:
        """Returns a field that the environment gave as a tensor, on a GPU if any is, or None."""
        values = []
        with suppress(ValueError):  # `read` reports a field that is missing.
            values = [leaf.value_in(observation) for leaf in self.leaves]
        tensors = [value for value in values if hasattr(value, "requires_grad")]
        return max(tensors, key=is_on_gpu, default=None)
