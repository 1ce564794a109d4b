"""Scores a policy on whole episodes, with raw rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from paceline_actors.action_sources import Exploiter
from paceline_actors.envs.arrays import beside
from paceline_actors.envs.batch import Steps, WholeEnvBatch
from paceline_actors.tasks import Task


@dataclass(frozen=True)
class Episode:
    episode_return: float
    success: bool | None


def reset_options(task: Task, number: int) -> dict[str, int]:
    """Numbered episodes go round a group's tasks, and round each task's fixed initial states."""
    start, member = divmod(number, len(task.members) or 1)
    return {"task": member, "start": start}


def play_episodes(
    envs: WholeEnvBatch,
    player: Exploiter,
    rngs: Sequence[np.random.Generator],
    width: int,
    on_step: Callable[[np.ndarray, Steps], None],
) -> list[Episode]:
    """Plays to its end the episode that has begun in each of the first slots, one for each of
    `rngs`. Each slot counts once, so that short episodes are not favoured.

    Forward passes always have `width` rows. `on_step` sees the actions and what they brought.
    """
    rows, count = len(envs), len(rngs)
    blank = np.zeros((width, *envs.env_spec.observation_shape), np.uint8)
    observations = beside(blank, envs.observations)
    is_playing, returns = np.arange(rows) < count, np.zeros(rows)
    success, learning_rewards = np.full(rows, np.nan), np.zeros(width)
    observations[:count] = envs.observations[:count]
    player.begin_episodes()
    while is_playing.any():
        actions = player.exploit(observations, rngs)
        steps = envs.step(actions[:rows]).only(is_playing)
        returns += steps.rewards
        success[is_playing], learning_rewards[:rows] = (
            steps.success[is_playing],
            steps.learning_rewards,
        )
        playing = beside(np.flatnonzero(is_playing), observations)
        observations[playing] = envs.observations[playing]
        on_step(actions, steps)
        is_playing = is_playing & ~(steps.terminated | steps.truncated)
        player.observe(actions, learning_rewards)
    return [
        Episode(float(returns[slot]), None if np.isnan(success[slot]) else bool(success[slot]))
        for slot in range(count)
    ]
