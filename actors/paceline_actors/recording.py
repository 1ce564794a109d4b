"""Plays whole episodes for a dataset."""

from collections.abc import Callable

import numpy as np

from paceline_actors.action_sources import Exploiter
from paceline_actors.envs.task_env import TaskEnv
from paceline_replay.block import row_flags
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.spec import EnvSpec


class BlindPlayer:
    """Takes the actions of one environment from a function that needs no observation."""

    def __init__(self, choose: Callable[[], np.ndarray]) -> None:
        self._choose = choose

    def explore(self, observations: np.ndarray, *_: object) -> np.ndarray:
        return self._choose()[None]

    exploit = explore

    def observe(self, *_: object) -> None:
        """Does nothing, since a blind player has no memory."""

    begin_episodes = observe


def uniform_action(spec: EnvSpec, rng: np.random.Generator) -> np.ndarray:
    if spec.discrete:
        return np.array(rng.integers(spec.action_size))
    return rng.uniform(-1, 1, spec.action_size)


def record_episode(
    env: TaskEnv,
    player: Exploiter,
    seed: int,
    noise: float,
    rng: np.random.Generator,
    options: dict[str, int] | None = None,
) -> StoredEpisode:
    """`noise` is a Gaussian's deviation, or for discrete actions the chance of a random one."""
    spec, episode_return, is_over = env.env_spec, 0.0, False
    observation, info = env.reset(seed=seed, options=options)
    player.begin_episodes()
    frames, actions, rewards, flags = [spec.newest_frame(observation).copy()], [], [], []
    while not is_over:
        action = player.exploit(observation[None])[0]
        if not spec.discrete:
            action = (action + rng.normal(0, noise, action.shape)).clip(-1, 1)
        elif rng.random() < noise:
            action = uniform_action(spec, rng)
        actions.append(np.array(action, spec.action_dtype))
        observation, reward, terminated, truncated, info = env.step(actions[-1])
        player.observe(actions[-1][None], [info["learning_reward"]])
        frames.append(spec.newest_frame(observation).copy())
        rewards.append(info["learning_reward"])
        flags.append(row_flags(terminated or info["life_lost"], info["stack_restarted"]))
        episode_return, is_over = episode_return + reward, terminated or truncated
    pixels, *columns = map(np.array, (frames, actions, rewards, flags))
    return StoredEpisode.encode(
        spec, pixels, *columns, episode_return=episode_return, success=info.get("success")
    )
