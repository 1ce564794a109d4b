"""A stand-in for scaling studies: it sleeps instead of computing, and shows recorded Atari frames.

So a small machine can hold many actors whose traffic is real. Actions change nothing.
"""

import time

import numpy as np

from actors.config import EnvConfig
from actors.envs.atari import Atari
from actors.envs.pixel_env import PixelEnv
from actors.envs.simulator import Outcome, Simulator

STEP_SECONDS = 0.010
_EPISODE_STEPS = 400


class SimulatedAtari(Simulator):
    discrete = True
    padding = Atari.padding
    frames_per_second = Atari.frames_per_second

    def __init__(self, name: str, config: EnvConfig) -> None:
        game = PixelEnv(Atari(name, config), config, seed=0)
        self.action_size = game.env_spec.action_size
        self._frames: list[np.ndarray] = []
        over = True
        while len(self._frames) <= _EPISODE_STEPS:
            if over:
                game.reset()
            observation, _, terminated, truncated, _ = game.step(game.action_space.sample())
            self._frames.append(observation[-game.env_spec.channels :].copy())
            over = terminated or truncated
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
        self._frames.clear()
