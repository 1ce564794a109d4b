"""Scores a policy on whole episodes, with raw rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from actors.policy import ScoredPolicy

if TYPE_CHECKING:
    from actors.envs.task_env import TaskEnv


@dataclass(frozen=True)
class Episode:
    episode_return: float
    success: bool | None


def play_episodes(
    envs: Sequence["TaskEnv"],
    policy: ScoredPolicy,
    seeds: Sequence[int],
    rngs: Sequence[np.random.Generator],
    width: int,
    on_step: Callable[[int, np.ndarray], None],
) -> list[Episode]:
    """One for each seed, side by side, in forward passes that always have `width` rows.

    `on_step` sees each episode's place and observation, the first included.
    """
    observations = np.zeros((width, *envs[0].env_spec.observation_shape), np.uint8)
    for place, seed in enumerate(seeds):
        observations[place] = first = envs[place].reset(seed=seed)[0]
        on_step(place, first)
    policy.begin_episode()
    returns, finished = [0.0] * len(seeds), dict[int, Episode]()
    while len(finished) < len(seeds):
        actions = policy.exploit(observations, rngs)
        for place in [place for place in range(len(seeds)) if place not in finished]:
            observation, reward, terminated, truncated, info = envs[place].step(actions[place])
            policy.observe(actions[place], info["learning_reward"])
            observations[place] = observation
            returns[place] += reward
            on_step(place, observation)
            if terminated or truncated:
                finished[place] = Episode(returns[place], info.get("success"))
    return [finished[place] for place in range(len(seeds))]
