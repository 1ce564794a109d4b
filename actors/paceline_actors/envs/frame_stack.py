"""Turns single frames into observations."""

from typing import Any

import numpy as np

from paceline_actors.envs.arrays import Array, beside
from paceline_replay.spec import EnvSpec


class FrameStacks:
    """A stack of frames for each of N environments, with the newest frame last.

    Attributes:
        observations: The (N, *observation_shape) stacks, which later calls write over.
    """

    def __init__(self, spec: EnvSpec, envs: int, model: Array = None) -> None:
        """The stacks are on the device of the array `model`, or without one on the host."""
        self._repeats = spec.padding == "repeat"
        stacks = np.zeros((envs, spec.frame_stack, *spec.frame_shape), np.uint8)
        self._stacks = stacks if model is None else beside(stacks, model)
        self.observations = self._stacks.reshape(envs, *spec.observation_shape)
        self.newest_frames = self._stacks[:, -1]

    def restart(self, slots: Any, frames: Array) -> None:
        """Begins these slots' stacks anew, at their (len(slots), *frame_shape) frames."""
        self._stacks[slots, :-1] = frames[:, None] if self._repeats else 0
        self._stacks[slots, -1] = frames

    def push(self, frames: Array) -> None:
        for older in range(self._stacks.shape[1] - 1):
            self._stacks[:, older] = self._stacks[:, older + 1]
        self.newest_frames[...] = frames
