"""Scores a policy on whole episodes, with raw rewards."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from actors.policy import EpisodePolicy

if TYPE_CHECKING:
    from actors.envs.pixel_env import PixelEnv


@dataclass(frozen=True)
class Episode:
    episode_return: float
    success: bool | None


def play_episode(
    env: "PixelEnv", policy: EpisodePolicy, seed: int, on_step: Callable[[np.ndarray], None]
) -> Episode:
    """`on_step` sees each observation, the first included."""
    observation, _ = env.reset(seed=seed)
    on_step(observation)
    policy.begin_episode()
    episode_return = 0.0
    while True:
        action = policy.exploit(observation[None])[0]
        observation, reward, terminated, truncated, info = env.step(action)
        policy.observe(action, info["learning_reward"])
        episode_return += reward
        on_step(observation)
        if terminated or truncated:
            return Episode(episode_return, info.get("success"))
