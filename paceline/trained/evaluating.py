"""Environments and trained policies, outside a run."""

import os
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from paceline.settings.reading import flatten, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import require_trust
from paceline_base.errors import InputError
from services.acting.evaluator import Evaluator
from services.records.directory import RunDirectory
from services.records.policy_file import SavedPolicy, read_policy
from services.system.files import write_atomically

if TYPE_CHECKING:
    from actors.envs.task_env import TaskEnv


def make_env(task: str, seed: int | None = None, **env_options: Any) -> "TaskEnv":
    """The Gymnasium environment that actors use under the `paper` preset.

    Observations are uint8, channels first, newest frame last. `env_options` are `env` settings.
    """
    from actors.envs import factory

    settings = flatten({"task": task, "preset": "paper", "env": env_options}, "the options")
    request = UserSettings(Layer(None, settings))
    return factory.make_env(request.task, request.env_config(), seed)


class Policy:
    """A trained policy, acting as it does in evaluation. `frame` is when its weights were taken."""

    def __init__(self, saved: SavedPolicy) -> None:
        from learner.policy import scoring_policy

        self.frame = saved.frame
        self.observation_shape = saved.spec.observation_shape
        self._policy = scoring_policy(saved.agent, saved.spec)
        self._policy.load(saved.weights)

    def reset(self) -> None:
        """Call it before each episode of a Decision Transformer. Others have no memory."""
        self._policy.begin_episode()

    def act(self, observation: np.ndarray, reward: float = 0.0) -> Any:
        """The action for one observation, or the actions for a batch.

        Only a Decision Transformer needs `reward`: the `learning_reward` of the step before.
        """
        pixels = np.ascontiguousarray(observation)
        shape = self.observation_shape
        if pixels.dtype != np.uint8 or shape not in (pixels.shape, pixels.shape[1:]):
            raise InputError(
                f"This policy takes uint8 observations of shape {shape}, not {pixels.dtype} of "
                f"shape {pixels.shape}. Give `make_env` the run's `env` settings."
            )
        self._policy.observe(None, reward)
        actions = self._policy.exploit(pixels.reshape(-1, *shape))
        return actions[0] if pixels.shape == shape else actions

    __call__ = act


def _open(run: str | os.PathLike[str]) -> tuple[RunDirectory, SavedPolicy]:
    directory = RunDirectory(Path(run))
    directory.require_run()
    return directory, read_policy(directory.policy)


def load_policy(run: str | os.PathLike[str]) -> Policy:
    """The weights that the run last evaluated. It imports nothing that the run names."""
    return Policy(_open(run)[1])


def evaluate(
    run: str | os.PathLike[str],
    *,
    episodes: int | None = None,
    video: bool = False,
    trust: bool = False,
) -> dict[str, Any]:
    """Score a run's policy, as `paceline eval` does. The run's own records do not change."""
    directory, saved = _open(run)
    stored = read_config(directory.config)
    # Acting needs no objective, so a custom one is never imported.
    acting = {key: value for key, value in stored.items() if key.startswith("env.")}
    acting |= {
        key: stored.get(key) for key in ("format", "task", "preset", "seed", "eval.episodes")
    }
    acting["eval.envs"] = stored.get("eval.envs", 1)  # Runs from before this key played singly.
    own = {} if episodes is None else {"eval.episodes": episodes}
    request = UserSettings(Layer(str(directory.config), acting), Layer(None, own))
    if not trust:
        require_trust(request, directory.path, ("task",))
    config = request.assemble(saved.spec.discrete).model_copy(update={"agent": saved.agent})
    evaluator = Evaluator(config)
    try:
        if evaluator.spec != saved.spec:
            raise InputError(
                f"The policy was trained on {saved.spec}, but {directory.config} now gives "
                f"{evaluator.spec}. Restore its env settings."
            )
        scores = evaluator.score(saved.weights, saved.frame, range(config.eval.episodes), video)
    finally:
        evaluator.close()
    path = directory.videos / f"eval-{saved.frame}.mp4"
    if scores.video_mp4:
        write_atomically(path, scores.video_mp4)
    returns = [episode.episode_return for episode in scores.episodes]
    successes = [episode.success for episode in scores.episodes]
    has_success = any(success is not None for success in successes)
    return {
        "task": config.task,
        "frame": saved.frame,
        "curve_unit": "frames" if stored.get("workflow", "train") == "train" else "updates",
        "episodes": len(returns),
        "eval_return": fmean(returns),
        "eval_success": fmean(map(bool, successes)) if has_success else None,
        "returns": returns,
        "video": str(path) if video else None,
    }
