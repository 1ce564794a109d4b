"""What a task looks like to replay and to the learner."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from paceline_replay.action_range import ActionRange
from paceline_replay.fields import Fields, Image

Padding = Literal["repeat", "zero"]  # What fills a stack before its first frame.


@dataclass(frozen=True)
class EnvSpec:
    fields: Fields
    frame_stack: int
    padding: Padding
    discrete: bool
    action_size: int  # The number of actions if discrete, else the length of the vector.

    @classmethod
    def of_square_image(
        cls,
        channels: int,
        size: int,
        frame_stack: int,
        padding: Padding,
        discrete: bool,
        action_size: int,
    ) -> Self:
        fields = Fields({"image": Image(channels, size, size)})
        return cls(fields, frame_stack, padding, discrete, action_size)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        if "fields" not in stored:  # Version 1 of every stored format has one square image.
            return cls.of_square_image(**stored)
        others = (stored[key] for key in ("frame_stack", "padding", "discrete", "action_size"))
        return cls(Fields.from_json(stored["fields"]), *others)

    def to_json(self) -> dict[str, Any]:
        """A square image also has the `channels` and `size` that `data info --json` promises."""
        image, square = self.fields.lone_uint8_image, {}
        if image and image.height == image.width:
            square = {"channels": image.channels, "size": image.height}
        return square | vars(self) | {"fields": self.fields.to_json()}

    @property
    def observation_text(self) -> str:
        return f"stacks of {self.frame_stack} of {self.fields}"

    def __str__(self) -> str:
        kind = "discrete" if self.discrete else "continuous"
        actions = f"{self.action_size} {kind} actions"
        return f"{self.observation_text}, {self.padding}-padded, with {actions}"

    @property
    def frame_shape(self) -> tuple[int, ...]:
        return self.fields.frame_shape

    @property
    def observation_shape(self) -> tuple[int, ...]:
        """The shape of a stack of frames, before `fields.unpack`."""
        planes, *sides = self.frame_shape
        return (self.frame_stack * planes, *sides)

    def random_actions(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.discrete:
            return rng.integers(self.action_size, size=count)
        return rng.uniform(-1, 1, (count, self.action_size)).astype(np.float32)

    def checked_actions(self, actions: np.ndarray) -> np.ndarray:
        """Returns N actions in their stored type, with continuous ones clipped to -1 and 1.

        Raises ValueError if one has another shape, is not finite, or is no discrete action's index.
        """
        actions = np.asarray(actions, self.action_dtype)
        if actions.shape[1:] != self.action_shape or not (
            0 <= actions.min() <= actions.max() < self.action_size
            if self.discrete
            else np.isfinite(actions).all()
        ):
            raise ValueError(f"The policy chose {actions!r:.80}, which does not fit {self}.")
        return actions if self.discrete else actions.clip(-1, 1)

    def action_range(self, bounds: Sequence[Any] | None) -> ActionRange | None:
        """Returns the range between the lowest and the highest action, as a `robot:` task's files
        hold them."""
        if bounds is None:
            return None
        low, high = (np.array(bound, self.action_dtype) for bound in bounds)
        return ActionRange(low, high, self.discrete)

    def newest_frame(self, observation: np.ndarray) -> np.ndarray:
        return observation[-self.frame_shape[0] :]

    @property
    def action_shape(self) -> tuple[int, ...]:
        return () if self.discrete else (self.action_size,)

    @property
    def action_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64 if self.discrete else np.float32)
