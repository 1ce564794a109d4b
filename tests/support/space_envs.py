"""Environments whose episode is the same each time, in any spaces."""

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS = 4
OBSERVATIONS = {
    "wide": lambda: spaces.Box(0, 255, (20, 30, 3), np.uint8),
    "depth": lambda: spaces.Box(0, 5, (1, 16, 24), np.float32),
    "table": lambda: spaces.Box(-1, 1, (3, 2), np.float32),
    "cell": lambda: spaces.Discrete(5, start=2),
    "parts": lambda: spaces.Dict(
        wrist_image=spaces.Box(0, 255, (16, 16, 3), np.uint8),
        arm=spaces.Dict(pose=spaces.Box(-1, 1, (2, 2)), gears=spaces.MultiDiscrete([2, 3])),
        lamps=spaces.MultiBinary(3),
        words=spaces.Text(8),
    ),
}
ACTIONS = {
    "box": lambda: spaces.Box(-1, 1, (2,)),
    "choice": lambda: spaces.Discrete(3),
    "several": lambda: spaces.MultiDiscrete([3, 2]),
    "many": lambda: spaces.MultiBinary(12),
}


class Recital(gymnasium.Env):
    def __init__(self, observes, acts):
        self.observation_space, self.action_space = OBSERVATIONS[observes](), ACTIONS[acts]()
        self.observation_space.seed(0)
        self.action_space.seed(0)
        self.shown = [self.observation_space.sample() for _ in range(STEPS + 1)]
        self.taken = np.array([self.action_space.sample() for _ in range(STEPS)])

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.shown[0], {}

    def step(self, action):
        self.steps += 1
        return self.shown[self.steps], 1.0, self.steps == STEPS, False, {}


class Spender(Recital):
    """Pays the last of its prizes, which it takes out of the list that it was given."""

    def __init__(self, config):
        super().__init__("table", "choice")
        self.prize = config["prizes"].pop()

    def step(self, action):
        return self.shown[0], self.prize, True, False, {}
