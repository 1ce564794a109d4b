"""Learn a task that needs a camera and a vector: python examples/dict_observations.py"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

import paceline

STEPS, PIXELS = 4, 24


class Reach(gymnasium.Env):
    """Move a hand to a lamp. Only the camera shows the lamp, and only the joint sensor the hand.

    The best return is 4. A policy that lacks either can expect about 3 at best.
    """

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (PIXELS, 2 * PIXELS, 3), np.uint8),
        joint=spaces.Box(-np.inf, np.inf, (1,), np.float32),
    )
    action_space = spaces.Box(-2, 2, (1,), np.float32)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[dict, dict]:
        super().reset(seed=seed)
        self.steps = 0
        return self._new_scene(), {}

    def step(self, action: np.ndarray) -> tuple[dict, float, bool, bool, dict]:
        self.steps, distance = self.steps + 1, abs(self.hand + float(action[0]) - self.lamp)
        return self._new_scene(), 1 - distance / 2, False, self.steps == STEPS, {"miss": distance}

    def _new_scene(self) -> dict[str, np.ndarray]:
        self.lamp, self.hand = self.np_random.uniform(-1, 1, 2)
        camera = np.zeros((PIXELS, 2 * PIXELS, 3), np.uint8)
        left = round((self.lamp + 1) / 2 * (2 * PIXELS - 8))
        camera[:, left : left + 8] = (255, 200, 0)
        return {"camera": camera, "joint": np.array([self.hand], np.float32)}


if __name__ == "__main__":
    run = paceline.train(
        Reach,
        preset="cpu",
        serial=True,
        frames=3000,
        env={"frame_stack": 1},
        agent={"shift_pixels": 0, "n_step": 1, "discount": 0.5, "noise_decay_steps": 2000},
        replay={"warmup_steps": 400},
        eval={"episodes": 50},
    )
    print(f"Return: {run.summary['eval_return']:.2f} of {STEPS}")
