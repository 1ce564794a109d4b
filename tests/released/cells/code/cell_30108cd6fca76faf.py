# Paceline cell module, format 1. The file's name is its checksum, so do not edit it.
from __future__ import annotations

import gymnasium
import numpy as np
from cell_089df74c80d8593a import PRIZES

__import__('gymnasium.spaces')

class Corridor(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 1, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return (np.zeros(1, np.float32), {})

    def step(self, action):
        return (np.zeros(1, np.float32), PRIZES['each step'], True, False, {})
