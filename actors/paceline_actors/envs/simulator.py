"""The interface that each suite implements: single frames, one agent step at a time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from paceline_actors.config import EnvConfig
from paceline_replay.action_range import ActionRange
from paceline_replay.fields import Fields, Image
from paceline_replay.spec import Padding

LARGEST_NUMBER = 1e38
cv2.setNumThreads(0)  # Frames are too small to gain from threads.


class Outcome(NamedTuple):
    """Holds what one frame of one simulator brought."""

    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    life_lost: bool = False
    info: Mapping[str, Any] | None = None  # Its numbers are logged, and `success` is judged.


class Traits:
    """Declares what a task observes and how it is acted in, for single and vector environments."""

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
    is_vector = False
    fixed_envs: int | None = None  # The rows of a vector environment that cannot be given a number.


class SingleEnv(Traits, ABC):
    """Is one environment of a list: a built-in simulator, or a user's own."""

    @abstractmethod
    def picture(self) -> np.ndarray:
        """Returns what a person should see now, as (H, W, 3) uint8."""

    @abstractmethod
    def close(self) -> None: ...

    def carried_state(self) -> bytes:
        """Returns whatever state of the environment outlives a reset."""
        return b""

    def restore_carried_state(self, state: bytes) -> None:
        pass


class Simulator(SingleEnv):
    @abstractmethod
    def reset(self, seed: int, reseed: bool) -> None:
        """Start an episode that depends on `seed` and `carried_state` alone; with `reseed`, on
        `seed` alone."""

    def scaled(self, actions: np.ndarray) -> np.ndarray:
        """Returns an agent's actions, one or a batch of them, as `advance` takes them."""
        return actions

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

    def choose_task(self, number: int | None) -> None:
        """Which of its tasks the next episode is of. None leaves that to the seed."""

    def choose_start(self, number: int | None) -> None:
        """Which of its fixed initial states the next episode has. None leaves that to the seed."""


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
        shrunk = [cv2.resize(part, size, interpolation=interpolation) for part in parts]
        image = shrunk[0] if len(shrunk) == 1 else np.dstack(shrunk)
    return (image[None] if image.ndim == 2 else image.transpose(2, 0, 1)).copy()


def as_array(value: Any) -> np.ndarray:
    """Returns a value as an array, even a tensor of torch that has a gradient or is on a GPU."""
    if hasattr(value, "requires_grad"):  # NumPy has no bfloat16.
        value = (value.double() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)
