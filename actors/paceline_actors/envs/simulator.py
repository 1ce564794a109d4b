"""The interface that each suite implements: single frames, one agent step at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import cv2
import numpy as np

from paceline_actors.config import EnvConfig
from paceline_replay.action_range import ActionRange
from paceline_replay.fields import Fields, Image
from paceline_replay.spec import Padding

LARGEST_NUMBER = 1e38
# By a key of `info`, the steps at which its flag counts. The first is Meta-World's name, and the
# second that of Gymnasium-Robotics and Stable-Baselines3.
SUCCESS_RULES: dict[str, Literal["last", "any"]] = {"success": "any", "is_success": "last"}
cv2.setNumThreads(0)  # Frames are too small to gain from threads.


@dataclass
class Outcome:
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None  # None where the task has no such notion.
    success_rule: Literal["last", "any"] = "any"  # The steps at which its benchmark counts it.
    life_lost: bool = False
    learning_reward: float | None = None  # If a user's wrapper makes it differ from `reward`.
    numbers: dict[str, float] = field(default_factory=dict)  # To log, from the task's `info`.


class Simulator(ABC):
    fields: Fields
    actions: ActionRange
    padding: Padding = "repeat"
    found_gl = False  # A user's environment loaded MuJoCo, and a back end works.
    clips_rewards = False  # For learning only.
    restarts_stack_on_life_loss = False
    frames_per_second = 30.0
    time_limit_frames: int | None = None
    warnings: Sequence[str] = ()  # For the user, once, before a run.
    own_module: str | None = None  # Where the class of a user's environment is defined.

    @abstractmethod
    def reset(self, seed: int, reseed: bool) -> None:
        """Start an episode that depends on `seed` and `carried_state` alone; with `reseed`, on
        `seed` alone."""

    @abstractmethod
    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        """Advances one simulator frame, with `frames_left` more to come in this agent step."""

    @abstractmethod
    def observe(self) -> dict[str, np.ndarray]:
        """The value of each field now, in arrays that are never reused."""

    def begin_observation(self) -> Callable[[], dict[str, np.ndarray]]:
        """Starts to draw what `observe` would give now, and returns a function that finishes.

        When several simulators begin before any finishes, their frames are read back together.
        """
        values = self.observe()
        return lambda: values

    @abstractmethod
    def picture(self) -> np.ndarray:
        """What a person should see now: (H, W, 3) uint8."""

    @abstractmethod
    def close(self) -> None: ...

    def choose_task(self, number: int | None) -> None:  # noqa: B027 - most have one task
        """Which of its tasks the next episode is of. None leaves that to the seed."""

    def choose_start(self, number: int | None) -> None:  # noqa: B027 - most draw theirs
        """Which of its fixed initial states the next episode has. None leaves that to the seed."""

    def carried_state(self) -> bytes:
        """Whatever outlives a reset."""
        return b""

    def restore_carried_state(self, state: bytes) -> None:  # noqa: B027 - most carry nothing
        pass


def square_image(config: EnvConfig) -> Image:
    return Image(1 if config.grayscale else 3, config.size, config.size)


def to_frame(image: np.ndarray, wanted: Image, interpolation: int = cv2.INTER_AREA) -> np.ndarray:
    """Turns an (H, W) or (H, W, C) image into a (C, H, W) one of the wanted size."""
    if image.shape[2:] == (3,) and wanted.channels == 1:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if image.shape[:2] != (wanted.height, wanted.width):
        # OpenCV shrinks at most four channels at once.
        parts = [image] if wanted.channels <= 4 else cv2.split(image)
        size = (wanted.width, wanted.height)
        image = np.dstack([cv2.resize(part, size, interpolation=interpolation) for part in parts])
    return np.atleast_3d(image).transpose(2, 0, 1).copy()


def as_array(value: Any) -> np.ndarray:
    """Returns a value as an array, even a tensor of torch that has a gradient or is on a GPU."""
    if hasattr(value, "requires_grad"):  # NumPy has no bfloat16.
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


def numbers_in(info: Mapping[Any, Any], prefix: str = "") -> dict[str, float]:
    """Returns the finite scalars of `info`, and those of the dictionaries directly in it."""
    numbers: dict[str, float] = {}
    for key, value in info.items():
        if isinstance(value, Mapping) and not prefix:
            numbers |= numbers_in(value, f"{key}/")
        elif hasattr(value, "item") and set(getattr(value, "shape", [0])) <= {1}:
            value = value.item()  # An array or a tensor of one number.
        if isinstance(value, Real | np.bool_) and abs(float(value)) < LARGEST_NUMBER:
            numbers[f"{prefix}{key}"] = float(value)
    return numbers
