"""Turns single frames into observations."""

from typing import Any

import numpy as np

from paceline_replay.spec import EnvSpec


class FrameStacks:
    """A stack of frames for each of N environments, with the newest frame last.

    Attributes:
        observations: The (N, *observation_shape) stacks, which later calls write over.
    """

    def __init__(self, spec: EnvSpec, envs: int) -> None:
        self._repeats = spec.padding == "repeat"
        self._stacks = np.zeros((envs, spec.frame_stack, *spec.frame_shape), np.uint8)
        self.observations = self._stacks.reshape(envs, *spec.observation_shape)
        self.newest_frames = self._stacks[:, -1]

    def restart(self, slots: Any, frames: np.ndarray) -> None:
        """Begins these slots' stacks anew, at their (len(slots), *frame_shape) frames."""
        self._stacks[slots, :-1] = frames[:, None] if self._repeats else 0
        self._stacks[slots, -1] = frames

    def push(self, frames: np.ndarray) -> None:
        for older in range(self._stacks.shape[1] - 1):
            self._stacks[:, older] = self._stacks[:, older + 1]
        self.newest_frames[...] = frames
