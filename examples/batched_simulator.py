"""Train on a batched simulator in plain torch, on a GPU if there is one:
python examples/batched_simulator.py"""

from typing import Any

import gymnasium
import numpy as np
import torch
from gymnasium import spaces

import paceline

SIDE_PIXELS = 64
EPISODE_STEPS = 12
STEP_LENGTH = 0.25  # The arena spans from -1 to 1.
DISC_RADIUS = 0.25


class Reach(gymnasium.vector.VectorEnv):
    """A red disc must move onto a green one. It earns more, up to 1 a step, the nearer it is.

    It never reads a tensor's values on the host, since that would wait for the GPU.
    """

    single_observation_space = spaces.Box(0, 255, (SIDE_PIXELS, SIDE_PIXELS, 3), np.uint8)
    single_action_space = spaces.Box(-1, 1, (2,), np.float32)

    def __init__(self, num_envs: int, device: str | None = None) -> None:  # env.kwargs.device
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}
        self.device = device or ("cuda" if torch.cuda.is_available() else "cpu")
        self.pixel_centres = torch.linspace(-1, 1, SIDE_PIXELS, device=self.device)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[torch.Tensor, dict]:
        super().reset(seed=seed)  # Draw from `np_random` alone, so that a run can be repeated.
        self.steps = 0
        places = self.np_random.uniform(-0.8, 0.8, (2, self.num_envs, 2)).astype(np.float32)
        self.hand, self.goal = torch.from_numpy(places).to(self.device)
        return self._pictures(), {}

    def step(self, actions: torch.Tensor) -> tuple[Any, ...]:
        self.steps += 1
        self.hand = (self.hand + STEP_LENGTH * actions).clip(-1, 1)
        distance = (self.hand - self.goal).norm(dim=1)
        rewards, info = (1 - distance).clip(min=0), {"is_success": distance < DISC_RADIUS}
        pictures, never = self._pictures(), torch.zeros_like(distance, dtype=torch.bool)
        if self.steps < EPISODE_STEPS:
            return pictures, rewards, never, never, info
        # At the time limit, the last pictures go into `info`, and the next episodes begin.
        return self.reset()[0], rewards, never, ~never, {"final_obs": pictures, "final_info": info}

    def _pictures(self) -> torch.Tensor:
        red, green = self._discs(self.hand), self._discs(self.goal)
        return 255 * torch.stack([red, green, torch.zeros_like(red)], dim=-1).to(torch.uint8)

    def _discs(self, centres: torch.Tensor) -> torch.Tensor:
        across, down = ((self.pixel_centres - centres[:, axis, None]) ** 2 for axis in (0, 1))
        return down[:, :, None] + across[:, None, :] < DISC_RADIUS**2


# With these it learns in about a minute on two cores.
SETTINGS = {
    "preset": "cpu",
    "frames": 24_000,
    "env": {"size": 16, "frame_stack": 1},
    "actor": {"count": 1, "envs": 64},
    "agent": {"discount": 0.8, "n_step": 1, "shift_pixels": 0, "learning_rate": 1e-3},
    "replay": {"samples_per_insert": 8},
    "eval": {"episodes": 64, "envs": 64, "every_frames": 8000},
}

if __name__ == "__main__":
    run = paceline.train("gym:batched_simulator:Reach", **SETTINGS)
    print(f"Reached {run.summary['eval_success']:.0%}, acting on {run.summary['actor_device']}.")
