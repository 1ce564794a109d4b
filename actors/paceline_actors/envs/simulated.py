"""A stand-in for studies and rehearsals: it sleeps instead of computing, and shows recorded frames.

So a small machine can hold many actors whose traffic is real. Actions change nothing.
"""

import os
import tempfile
import time
from collections.abc import Callable

import numpy as np
import xxhash

from paceline_actors.config import EnvConfig, SimulatedConfig
from paceline_actors.envs.simulator import Outcome, Simulator
from paceline_actors.envs.task_env import TaskEnv
from paceline_actors.tasks import Task
from paceline_base.cache import cache_folder

_ATARI_EPISODE_STEPS = 400  # Other tasks have episodes of their own length.
_recordings: dict[str, tuple[TaskEnv, np.ndarray]] = {}  # A process's tasks share them.


def _record(env: TaskEnv, steps: int | None) -> list[np.ndarray]:
    """The frames of so many steps of random play, or else of one episode."""
    observations, over = [env.reset()[0]], False
    while len(observations) <= steps if steps else not over:
        if over:
            env.reset()
        observation, _, terminated, truncated, _ = env.step(env.action_space.sample())
        observations.append(observation)
        over = terminated or truncated
    return [env.env_spec.newest_frame(observation).copy() for observation in observations]


def _recording(task: Task, config: EnvConfig, env: TaskEnv) -> np.ndarray:
    """Returns the frames from the user's cache, or else records them there.

    Rendering an episode takes many seconds, which a real actor that joins a run would not spend.
    """
    folder, settings = cache_folder("recordings"), config.model_dump_json(exclude={"kwargs"})
    name = f"{xxhash.xxh3_64_hexdigest(f'{task} {settings} {env.env_spec}'.encode())}.npy"
    if folder and (folder / name).exists():
        return np.load(folder / name)
    frames = np.array(_record(env, _ATARI_EPISODE_STEPS if task.is_atari else None))
    if folder:
        with tempfile.NamedTemporaryFile(dir=folder, delete=False) as file:
            np.save(file, frames)
        os.replace(file.name, folder / name)  # Other actors may be looking for it.
    return frames


class Recorded(Simulator):
    def __init__(self, task: Task, config: EnvConfig, make_real: Callable[[], TaskEnv]) -> None:
        if (key := f"{task} {config.model_dump_json()}") not in _recordings:
            with make_real() as env:
                _recordings[key] = (env, _recording(task, config, env))
        env, self._frames = _recordings[key]
        real = env.simulator
        self.fields, self.actions = real.fields, real.actions
        self.padding, self.frames_per_second = real.padding, real.frames_per_second
        self._step_seconds = SimulatedConfig(**config.kwargs).step_seconds
        self._step = 0

    def reset(self, seed: int, reseed: bool) -> None:
        self._step = 0

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        if frames_left == 0:
            time.sleep(self._step_seconds)
            self._step += 1
        return Outcome(truncated=self._step == len(self._frames) - 1)

    def observe(self) -> dict[str, np.ndarray]:
        return {"image": self._frames[self._step].copy()}

    def picture(self) -> np.ndarray:
        image = self._frames[self._step].transpose(1, 2, 0)
        return np.broadcast_to(image, (*image.shape[:2], 3)).copy()

    def close(self) -> None:
        """Does nothing, since a recording holds only memory."""
