"""Scores a policy on whole episodes, with raw rewards."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from paceline_actors.action_sources import Exploiter
from paceline_actors.envs.groups import step_together
from paceline_actors.tasks import Task

if TYPE_CHECKING:
    from paceline_actors.envs.task_env import StepResult, TaskEnv


@dataclass(frozen=True)
class Episode:
    episode_return: float
    success: bool | None


def reset_options(task: Task, number: int) -> dict[str, int]:
    """Numbered episodes go round a group's tasks, and round each task's fixed initial states."""
    start, member = divmod(number, len(task.members) or 1)
    return {"task": member, "start": start}


def play_episodes(
    envs: Sequence["TaskEnv"],
    player: Exploiter,
    seeds: Sequence[int],
    rngs: Sequence[np.random.Generator],
    width: int,
    on_step: Callable[[int, np.ndarray], None],
    options: Sequence[dict[str, int]] = (),
    on_result: Callable[[int, np.ndarray, "StepResult"], None] = lambda *_: None,
) -> list[Episode]:
    """Plays an episode for each seed, side by side, in forward passes that always have `width`
    rows.

    `on_step` sees each episode's place and observation, the first included. `options` are
    those of each episode's reset. `on_result` sees each step's place, action and result.
    """
    observations = np.zeros((width, *envs[0].env_spec.observation_shape), np.uint8)
    for place, seed in enumerate(seeds):
        chosen = options[place] if options else None
        observations[place] = first = envs[place].reset(seed=seed, options=chosen)[0]
        on_step(place, first)
    player.begin_episodes()
    returns, finished = [0.0] * len(seeds), dict[int, Episode]()
    while len(finished) < len(seeds):
        actions, learning_rewards = player.exploit(observations, rngs), [0.0] * width
        playing = [place for place in range(len(seeds)) if place not in finished]
        results = step_together([envs[place] for place in playing], actions[playing])
        for place, result in zip(playing, results, strict=True):
            observation, reward, terminated, truncated, info = result
            learning_rewards[place] = info["learning_reward"]
            observations[place] = observation
            returns[place] += reward
            on_result(place, actions[place], result)
            on_step(place, observation)
            if terminated or truncated:
                finished[place] = Episode(returns[place], info.get("success"))
        player.observe(actions, learning_rewards)
    return [finished[place] for place in range(len(seeds))]
