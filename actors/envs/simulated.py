"""A stand-in for scaling studies: it sleeps instead of computing, and shows recorded Atari frames.

So a small machine can hold many actors whose traffic is real. Actions change nothing.
"""

import time
from functools import lru_cache

import numpy as np

from actors.config import EnvConfig
from actors.envs.atari import Atari
from actors.envs.pixel_env import PixelEnv
from actors.envs.simulator import Outcome, Simulator

STEP_SECONDS = 0.010
_EPISODE_STEPS = 400


@lru_cache(maxsize=1)  # An actor's environments share one recording.
def _record(name: str, config_json: str) -> tuple[int, list[np.ndarray]]:
    """The number of actions, and the frames of some random play."""
    config = EnvConfig.model_validate_json(config_json)
    game = PixelEnv(Atari(name, config), config, seed=0)
    frames: list[np.ndarray] = []
    over = True
    while len(frames) <= _EPISODE_STEPS:
        if over:
            game.reset()
        observation, _, terminated, truncated, _ = game.step(game.action_space.sample())
        frames.append(observation[-game.env_spec.channels :].copy())
        over = terminated or truncated
    return game.env_spec.action_size, frames


class SimulatedAtari(Simulator):
    discrete = True
    padding = Atari.padding
    frames_per_second = Atari.frames_per_second

    def __init__(self, name: str, config: EnvConfig) -> None:
        self.action_size, self._frames = _record(name, config.model_dump_json())
        self._step = 0

    def reset(self, seed: int, reseed: bool) -> None:
        self._step = 0

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        if frames_left == 0:
            time.sleep(STEP_SECONDS)
            self._step += 1
        return Outcome(truncated=self._step == _EPISODE_STEPS)

    def frame(self) -> np.ndarray:
        return self._frames[self._step].copy()

    def picture(self) -> np.ndarray:
        image = self._frames[self._step].transpose(1, 2, 0)
        return np.broadcast_to(image, (*image.shape[:2], 3)).copy()

    def close(self) -> None:
        """It holds nothing but memory."""
