"""Lets a serial run resume exactly on a vector environment, by playing its actions again."""

import time
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from paceline_actors.envs.arrays import Array, is_on_gpu
from paceline_actors.envs.batch import Steps
from paceline_actors.envs.vector_task import VectorTask

MOST_ACTION_BYTES = 16_000_000
MOST_RESUME_SECONDS = 60.0  # That the kept actions took in the simulator.
CALLS_BETWEEN_SEEDS = 1000  # At the least, since a seed may make a simulator build its scenes anew.


class ResumableVector:
    """Keeps the actions since all rows were last seeded, while those are few enough.

    A vector environment cannot seed one row alone. So the actions can be dropped only when all
    episodes end in the same call, as they do under a common time limit. Otherwise they outgrow
    their bounds in the end, and a resume then begins new episodes. So does every resume of a
    simulator on a GPU, whose physics does not repeat itself.
    """

    def __init__(self, envs: VectorTask) -> None:
        self._envs, self.env_spec = envs, envs.env_spec

    def __len__(self) -> int:
        return len(self._envs)

    @property
    def observations(self) -> Array:
        return self._envs.observations

    def start(self) -> np.ndarray:
        return self._start_from(self._envs.state())

    def _start_from(self, state: dict[str, Any]) -> np.ndarray:
        """Seeds all rows as the vector task does next in that state, and returns their frames."""
        self._before_start = {key: state[key] for key in self._envs.state()}
        self._calls, self._seconds, frames = 0, 0.0, self._envs.restore(state)[1]
        self._actions = None if is_on_gpu(self.observations) else bytearray()
        return frames

    def step(self, actions: np.ndarray) -> Steps:
        started = time.perf_counter()
        steps = self._envs.step(actions)
        self._calls, self._seconds = self._calls + 1, self._seconds + time.perf_counter() - started
        if self._actions is not None:
            self._actions += actions.astype(self.env_spec.action_dtype).tobytes()
            if len(self._actions) > MOST_ACTION_BYTES or self._seconds > MOST_RESUME_SECONDS:
                self._actions = None
        is_due = self._calls >= CALLS_BETWEEN_SEEDS and not is_on_gpu(self.observations)
        if is_due and (steps.terminated | steps.truncated).all():
            return replace(steps, begun=np.arange(len(self)), first_frames=self.start())
        return steps

    def state(self) -> dict[str, Any]:
        state = self._envs.state()
        if self._actions is not None:
            actions = np.frombuffer(bytes(self._actions), self.env_spec.action_dtype)
            state |= {
                "before": self._before_start,
                "actions": actions,
                "checksum": self._checksum(),
            }
        return state

    def _checksum(self) -> int:
        return zlib.crc32(self.observations.tobytes())

    def restore(self, state: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Takes the place of `start`, as `WholeEnvBatch.restore` describes."""
        if "actions" in state:
            frames = self._start_from(state["before"])
            for actions in state["actions"].reshape(-1, len(self), *self.env_spec.action_shape):
                self.step(actions)
            if self._checksum() == state["checksum"]:
                return np.arange(0), frames[:0]
        return np.arange(len(self)), self._start_from(state)

    def close(self) -> None:
        self._envs.close()
