"""What a task looks like to replay and to the learner."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class EnvSpec:
    channels: int
    size: int
    frame_stack: int
    padding: Literal["repeat", "zero"]  # What fills a stack before its first frame.
    discrete: bool
    action_size: int  # The number of actions if discrete, else the length of the vector.

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return (self.channels, self.size, self.size)

    @property
    def observation_shape(self) -> tuple[int, int, int]:
        return (self.frame_stack * self.channels, self.size, self.size)

    @property
    def action_shape(self) -> tuple[int, ...]:
        return () if self.discrete else (self.action_size,)

    @property
    def action_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64 if self.discrete else np.float32)
