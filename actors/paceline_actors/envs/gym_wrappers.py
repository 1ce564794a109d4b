"""Keeps the wrappers that a user's environment brings from other libraries out of its score.

They are known by their names and attributes, since those libraries need not be installed.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium

from paceline_actors.envs.simulator import as_array
from paceline_actors.tasks import Task
from paceline_base.errors import InputError

# The score is the reward that these are given. The first two record it, and the others clip it.
_SCORE_READERS = {"RecordEpisodeStatistics", "Monitor", "ClipReward", "ClipRewardEnv"}
_SPREAD_NAME = re.compile(r"(?<![a-z])(var|variance|std|m2)(?![a-z])", re.IGNORECASE)
_RUNNING_STATISTICS = (
    "Its running statistics would differ in each actor and evaluation, and would not be saved with "
    "the policy. Remove it: agent.normalise_observations and agent.normalise_rewards do its work."
)
_LIVES_AS_EPISODES = (
    "It ends an episode at each lost life, which would be scored as a whole game. Remove it, or "
    "give AtariWrapper or AtariPreprocessing terminal_on_life_loss=False. A task such as "
    "atari:Breakout learns from lives and scores whole games."
)


class ScoreTap(gymnasium.Wrapper):
    """Notes the rewards that pass it, before outer wrappers change them."""

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env)
        self._rewards: list[Any] = []

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._rewards.append(result[1])
        return result

    def take(self) -> list[Any]:
        """Returns the rewards that have passed since the last call."""
        rewards, self._rewards = self._rewards, []
        return rewards


def _wrappers(env: gymnasium.Env) -> Iterator[gymnasium.Wrapper]:
    """Yields an environment's wrappers, the outermost first."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env


def tap_score(env: gymnasium.Env) -> ScoreTap | None:
    """Puts a tap under the innermost wrapper that records or clips rewards, if there is one."""
    for wrapper in reversed([*_wrappers(env)]):
        if _SCORE_READERS & {kind.__name__ for kind in type(wrapper).__mro__}:
            wrapper.env = tap = ScoreTap(wrapper.env)
            return tap
    return None


def _input_means(wrapper: gymnasium.Wrapper) -> list[bytes]:
    """Returns the means by which a wrapper may be rescaling, which it or a helper of its holds.

    A mean with no spread beside it is taken for a log, unless the wrapper is of a kind that
    changes observations or rewards.
    """
    changes_values = isinstance(wrapper, gymnasium.ObservationWrapper | gymnasium.RewardWrapper)
    helpers = [value for value in vars(wrapper).values() if not isinstance(value, gymnasium.Env)]
    means = []
    for attributes in (getattr(holder, "__dict__", {}) for holder in (wrapper, *helpers)):
        if changes_values or any(map(_SPREAD_NAME.search, attributes)):
            named = (value for name, value in attributes.items() if "mean" in name.split("_"))
            means += [as_array(value).tobytes() for value in named]
    return means


class WrapperCheck:
    """Refuses wrappers under which a score would not be the task's, or not the saved policy's."""

    def __init__(self, env: gymnasium.Env, task: Task) -> None:
        self._task = task
        self._first_means = [(wrapper, _input_means(wrapper)) for wrapper in _wrappers(env)]
        for wrapper in _wrappers(env):
            own = vars(wrapper)
            if own.get("_update_running_mean"):  # Gymnasium's own say so at once.
                raise self._refusal(wrapper, _RUNNING_STATISTICS)
            if "EpisodicLife" in type(wrapper).__name__ or own.get("terminal_on_life_loss"):
                raise self._refusal(wrapper, _LIVES_AS_EPISODES)

    def after_first_step(self) -> None:
        """Refuses a wrapper whose mean has moved."""
        for wrapper, means in reversed(self._first_means):
            if _input_means(wrapper) != means:
                raise self._refusal(wrapper, _RUNNING_STATISTICS)

    def _refusal(self, wrapper: gymnasium.Wrapper, reason: str) -> InputError:
        return InputError(f"{self._task} is wrapped in {type(wrapper).__name__}. {reason}")


def refuse_vector_wrappers(env: gymnasium.vector.VectorEnv, task: Task) -> None:
    """Refuses a vector environment whose rewards are not the task's, or whose inputs drift."""
    wrappers: list[Any] = []
    while isinstance(env, gymnasium.vector.VectorWrapper):
        wrappers.append(env)
        env = env.env
    for single in getattr(env, "envs", [])[:1]:  # Those of a `SyncVectorEnv` can be seen.
        if isinstance(single, gymnasium.Env):
            WrapperCheck(single, task)
            wrappers += _wrappers(single)
    for wrapper in wrappers:
        name = type(wrapper).__name__
        if vars(wrapper).get("_update_running_mean"):
            raise InputError(f"{task} is wrapped in {name}. {_RUNNING_STATISTICS}")
        if name.startswith("ClipReward"):
            raise InputError(
                f"{task} is wrapped in {name}, so its scores would be of clipped rewards. Remove "
                "it: agent.normalise_rewards makes their size harmless."
            )


def check_batched_games(env: Any, task: Task, kwargs: Mapping[str, Any]) -> list[str]:
    """Refuses ALE's or EnvPool's own vector environment if it clips rewards or ends an episode at
    each life. Returns warnings about what cannot be seen from outside."""
    is_pool = hasattr(env, "all_env_ids")
    if not (is_pool or type(env).__module__.startswith("ale_py.")):
        return []
    for key in ("reward_clip", "reward_clipping", "episodic_life", "life_loss_info"):
        if (env.config if is_pool else kwargs).get(key):
            raise InputError(
                f"{task} is made with {key}=True, so its scores would not be those of whole games. "
                "Remove it. A task such as atari:Breakout learns so, and scores whole games."
            )
    if is_pool:
        return [
            "EnvPool ignores the seeds that Paceline gives it, so all actors and evaluators may "
            "start alike. A task such as envpool:CheetahRun-v1 seeds each of them."
        ]
    if env.spec is None:
        return [
            "ALE's vector environment clips rewards unless it is given reward_clipping=False, and "
            "scores are then of clipped rewards."
        ]
    return []
