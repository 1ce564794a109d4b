"""Checks of what the environment gives the agent."""

import numpy as np

from paceline.diagnosis.findings import Fault, Unchecked
from paceline.diagnosis.history import ROUNDING_SHARE, History

_FEWEST_STEPS = 100
_FEWEST_EQUAL_EPISODES = 10
_SHORTEST_EPISODE_STEPS = 2


def _require_steps(run: History) -> int:
    run.require_workflow("train")
    if (steps := run.summary.get("agent_steps") or 0) < _FEWEST_STEPS:
        raise Unchecked(
            f"The run has recorded {steps} steps, and this check needs {_FEWEST_STEPS}.",
            "Let the run go on, and diagnose it again.",
        )
    return steps


def no_reward(run: History) -> Fault | None:
    steps = _require_steps(run)
    advice = (
        "Check that the environment's `step` returns the reward. If rewards are sparse, explore "
        "for longer (replay.warmup_steps, or more noise), add demonstrations with --data, or shape "
        "them."
    )
    trained = run.series["train_return"].values.tolist() if "train_return" in run.series else []
    trained += [value for value in [run.summary.get("train_return")] if value is not None]
    if not any(trained) and run.latest("largest_reward") == 0:
        return Fault("serious", f"None of the run's {steps:,} steps earned a reward.", advice)
    scored = [each for evaluation in run.evaluations for each in evaluation.returns]
    is_enough = len(trained) > 1 and len(scored) >= _FEWEST_EQUAL_EPISODES
    if (
        is_enough
        and trained[0]
        and np.allclose(trained + scored, trained[0], ROUNDING_SHARE, atol=0)
    ):
        evidence = f"Every episode had the return {trained[0]:.4g}, whatever the agent did."
        return Fault("serious", evidence, advice)
    return None


def frozen_observations(run: History) -> Fault | None:
    advice = (
        "Look at observation.png. The camera may face nothing, the renderer may give blank images, "
        "or the environment may return a stale observation."
    )
    fields = run.names("distinct_values/")
    changes = run.series.get("changed_frame_share")
    if changes is None and not fields:
        raise run.lacks("distinct_states")
    if run.settings["learner.rank_states"] == 1:
        fields = []
    frozen = [name for name in fields if run.series[f"distinct_values/{name}"].values.max() == 1]
    if frozen:
        evidence = f"`{'` and `'.join(frozen)}` had one value in every sample of stored states."
        return Fault("serious" if frozen == fields else "warning", evidence, advice)
    if changes is not None and not changes.values.any():
        evidence = f"In {_require_steps(run):,} steps, no observation changed within an episode."
        return Fault("warning" if run.has_improved else "serious", evidence, advice)
    return None


def instant_episodes(run: History) -> Fault | None:
    steps = _require_steps(run)
    if "episode_steps" not in run.series and "rewarded_step_share" in run.series:
        return None  # No episode has ended.
    if (length := run.recent("episode_steps")) > _SHORTEST_EPISODE_STEPS:
        return None
    return Fault(
        "note" if run.has_improved else "serious",
        f"The latest episodes of the run's {steps:,} steps had a mean length of {length:.3g}.",
        "Unless the task is a bandit, check the environment's `terminated` and `truncated`, that "
        "`reset` restores its state, and env.max_episode_frames against env.action_repeat.",
    )
