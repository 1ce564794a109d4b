"""Environments with every kind of observation and action, which check what they are given."""

import gymnasium
import numpy as np
from gymnasium import spaces

INSTRUCTIONS = ["go left", "gehe rüber"]


class Robot(gymnasium.Env):
    """Every value tells the step that it is from."""

    observation_space = spaces.Dict(
        wrist=spaces.Box(0, 255, (24, 24, 3), np.uint8),
        front=spaces.Box(0, 255, (3, 32, 64), np.uint8),
        depth=spaces.Box(0, np.inf, (24, 24), np.float32),
        arm=spaces.Dict(angles=spaces.Box(-9e3, 9e3, (3,), np.float64), grip=spaces.Discrete(3)),
        instruction=spaces.Text(20),
    )

    def __init__(self, actions="box", spoil=None):
        self.spoil = spoil
        self.action_space = {
            "box": spaces.Box(np.float32([-1, 0]), np.float32([1, 5])),
            "multi": spaces.MultiDiscrete([3, 2], start=[-1, 4]),
            "binary": spaces.MultiBinary(3),
            "many": spaces.MultiBinary(12),
        }[actions]

    def _observe(self):
        depth = np.full((24, 24), 0.1 + self.steps, np.float32)
        depth[0, 0] = np.inf
        observation = {
            "wrist": np.full((24, 24, 3), self.steps + 1, np.uint8),
            "front": np.full((3, 32, 64), self.steps + 101, np.uint8),
            "depth": depth,
            "arm": {"angles": np.array([self.steps, 1000.5, -3]), "grip": self.steps % 3},
            "instruction": INSTRUCTIONS[self.steps % 2],
        }
        return observation | (self.spoil or {})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.steps += 1
        info = {
            "height": self.steps,
            "forces": {"grip": np.float32(2)},
            "note": "text",
            "gap": np.nan,
        }
        return self._observe(), float(self.steps), False, self.steps == 5, info


class Wide(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (30, 90, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.np_random.integers(256, size=(30, 90, 3), dtype=np.uint8), {}

    def step(self, action):
        return self.reset()[0], float(action), False, self.np_random.random() < 0.2, {}


class Cue(gymnasium.Env):
    """One step, from a vector alone: press the two buttons that it shows. Chance earns 0.25."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float32)
    action_space = spaces.MultiBinary(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wanted = self.np_random.integers(2, size=2)
        return np.float32(
            self.wanted * [1e-2, 1e3] + [5, -1e4]
        ), {}  # Scales that need normalising.

    def step(self, action):
        return (
            np.zeros(2, np.float32) + np.float32([5, -1e4]),
            float((action == self.wanted).all()),
            True,
            False,
            {},
        )
