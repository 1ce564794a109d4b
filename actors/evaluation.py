"""Scores a policy on whole episodes, with raw rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from actors.player import Player

if TYPE_CHECKING:
    from actors.envs.task_env import TaskEnv


@dataclass(frozen=True)
class Episode:
    episode_return: float
    success: bool | None
    numbers: dict[str, float] = field(default_factory=dict)  # From the environment's `info`.


def play_episodes(
    envs: Sequence["TaskEnv"],
    player: Player,
    seeds: Sequence[int],
    rngs: Sequence[np.random.Generator],
    width: int,
    on_step: Callable[[int, np.ndarray], None],
    tasks: Sequence[int] = (),
) -> list[Episode]:
    """One for each seed, side by side, in forward passes that always have `width` rows.

    `on_step` sees each episode's place and observation, the first included. `tasks` says which
    of an environment's several tasks each episode is of.
    """
    observations = np.zeros((width, *envs[0].env_spec.observation_shape), np.uint8)
    for place, seed in enumerate(seeds):
        options = {"task": tasks[place]} if tasks else None
        observations[place] = first = envs[place].reset(seed=seed, options=options)[0]
        on_step(place, first)
    player.begin_episodes()
    returns, finished = [0.0] * len(seeds), dict[int, Episode]()
    while len(finished) < len(seeds):
        actions, learning_rewards = player.exploit(observations, rngs), [0.0] * width
        for place in [place for place in range(len(seeds)) if place not in finished]:
            observation, reward, terminated, truncated, info = envs[place].step(actions[place])
            learning_rewards[place] = info["learning_reward"]
            observations[place] = observation
            returns[place] += reward
            on_step(place, observation)
            if terminated or truncated:
                finished[place] = Episode(returns[place], info.get("success"))
        player.observe(actions, learning_rewards)
    return [finished[place] for place in range(len(seeds))]
