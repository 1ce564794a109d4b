"""Turns single frames into observations."""

import numpy as np

from paceline_replay.spec import EnvSpec


class FrameStack:
    """Newest frame last. Each observation is a new array, so callers may keep it."""

    def __init__(self, spec: EnvSpec) -> None:
        self._spec = spec
        self.observation = np.zeros(spec.observation_shape, np.uint8)

    def restart(self, frame: np.ndarray) -> np.ndarray:
        filler = frame if self._spec.padding == "repeat" else np.zeros_like(frame)
        self.observation = np.concatenate([filler] * (self._spec.frame_stack - 1) + [frame])
        return self.observation

    def push(self, frame: np.ndarray) -> np.ndarray:
        self.observation = np.concatenate([self.observation[len(frame) :], frame])
        return self.observation
