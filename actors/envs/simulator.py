"""The interface that each suite implements: single frames, one agent step at a time."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from actors.config import EnvConfig

cv2.setNumThreads(0)  # Frames are too small to gain from threads.


@dataclass
class Outcome:
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: bool | None = None  # None where the task has no such notion.
    life_lost: bool = False


class Simulator(ABC):
    discrete: bool
    action_size: int
    channels = 3
    padding: Literal["repeat", "zero"] = "repeat"
    found_gl = False  # A user's environment loaded MuJoCo, and a back end works.
    clips_rewards = False  # For learning only.
    restarts_stack_on_life_loss = False
    frames_per_second = 30.0
    time_limit_frames: int | None = None

    @abstractmethod
    def reset(self, seed: int, reseed: bool) -> None:
        """Start an episode that depends on `seed` and `carried_state` alone; with `reseed`, on
        `seed` alone."""

    @abstractmethod
    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        """One simulator frame, with `frames_left` more to come in this agent step."""

    @abstractmethod
    def frame(self) -> np.ndarray:
        """What the agent sees now: (C, H, W) uint8, in an array that is never reused."""

    @abstractmethod
    def picture(self) -> np.ndarray:
        """What a person should see now: (H, W, 3) uint8."""

    @abstractmethod
    def close(self) -> None: ...

    def carried_state(self) -> bytes:
        """Whatever outlives a reset."""
        return b""

    def restore_carried_state(self, state: bytes) -> None:  # noqa: B027 - most carry nothing
        pass


def to_frame(
    image: np.ndarray, config: EnvConfig, interpolation: int = cv2.INTER_AREA
) -> np.ndarray:
    """Turn an (H, W) or (H, W, 3) image into a (C, size, size) frame."""
    if image.ndim == 3 and config.grayscale:
        image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    if image.shape[:2] != (config.size, config.size):
        image = cv2.resize(image, (config.size, config.size), interpolation=interpolation)
    return (image[None] if image.ndim == 2 else image.transpose(2, 0, 1)).copy()
