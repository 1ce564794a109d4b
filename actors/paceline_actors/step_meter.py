"""Counts what an agent meets in its environments, for the diagnosis of its run."""

import threading
from dataclasses import astuple, dataclass, fields

import numpy as np

from paceline_actors.envs.batch import Steps
from paceline_base.compiled import compiled


@dataclass
class StepTotals:
    """Sums over some steps. Rewards are those that the agent learns from."""

    steps: int = 0
    rewarded_steps: int = 0
    largest_reward: float = 0.0  # By absolute value.
    compared_frames: int = 0
    changed_frames: int = 0
    episodes: int = 0
    episode_steps: int = 0
    returns: int = 0  # One for each step whose episode, or life, has ended.
    discounted_returns: float = 0.0

    def __add__(self, other: "StepTotals") -> "StepTotals":
        sums = {f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self)}
        sums["largest_reward"] = max(self.largest_reward, other.largest_reward)
        return StepTotals(**sums)

    def means(self) -> dict[str, float]:
        """Returns the metrics that follow from the sums, less any that has nothing to average."""
        ratios = {
            "rewarded_step_share": (self.rewarded_steps, self.steps),
            "changed_frame_share": (self.changed_frames, self.compared_frames),
            "episode_steps": (self.episode_steps, self.episodes),
            "discounted_return": (self.discounted_returns, self.returns),
        }
        return {name: total / count for name, (total, count) in ratios.items() if count}


# What is kept for each environment. The returns from all of its steps so far are summed without
# keeping the rewards: `_WEIGHT` is the sum of the discounts under which those steps see the last
# reward, and `_RECENT` the sum of the rewards, each discounted by its age.
_EPISODE_STEPS, _HAS_FRAME, _RETURNS, _TOTAL, _WEIGHT, _RECENT = range(6)


class StepMeter:
    """Follows the episodes of a batch of environments. Any thread may call `take`."""

    def __init__(self, envs: int, discount: float) -> None:
        self._discount = float(discount)
        self._totals = np.zeros(len(fields(StepTotals)))
        self._lock = threading.Lock()
        self._envs = np.zeros((envs, 6))
        self._last_frames: np.ndarray | None = None

    def continue_episodes(self, steps: np.ndarray) -> None:
        """Notes that the environments' episodes were resumed after so many steps."""
        self._envs[:, _EPISODE_STEPS] = steps

    def add(self, steps: Steps) -> None:
        frames = np.ascontiguousarray(steps.frames).reshape(len(self._envs), -1)
        if self._last_frames is None:
            self._last_frames = np.zeros_like(frames)
        masks = (
            steps.was_taken,
            steps.has_frame,
            steps.terminated,
            steps.truncated,
            steps.life_lost,
        )
        kept, rewards = (self._envs, self._last_frames), steps.learning_rewards
        with self._lock:
            _count(self._totals, *kept, frames, rewards, masks, self._discount)

    def take(self) -> StepTotals:
        """Returns the sums since the last call."""
        with self._lock:
            totals, self._totals = self._totals, np.zeros_like(self._totals)
        kinds = map(type, astuple(StepTotals()))
        return StepTotals(*(kind(total) for kind, total in zip(kinds, totals, strict=True)))


@compiled
def _count(
    totals: np.ndarray,
    envs: np.ndarray,
    last_frames: np.ndarray,
    frames: np.ndarray,
    rewards: np.ndarray,
    masks: tuple[np.ndarray, ...],
    discount: float,
) -> None:
    """Adds to `totals`, which are in the order of `StepTotals`."""
    was_taken, has_frame, terminated, truncated, life_lost = masks
    steps = rewarded = compared = changed = episodes = episode_steps = returns = discounted = 0.0
    for slot in np.flatnonzero(was_taken):
        env, reward, frame, last_frame = envs[slot], rewards[slot], frames[slot], last_frames[slot]
        steps, rewarded, totals[2] = (
            steps + 1,
            rewarded + (reward != 0),
            max(totals[2], abs(reward)),
        )
        env[_EPISODE_STEPS] += 1
        env[_RETURNS] += 1
        env[_WEIGHT] = discount * env[_WEIGHT] + 1
        env[_RECENT] = discount * env[_RECENT] + reward
        env[_TOTAL] += env[_WEIGHT] * reward
        differences = np.uint8(0)
        for pixel in range(len(frame)):
            differences |= frame[pixel] ^ last_frame[pixel]
            last_frame[pixel] = frame[pixel]
        if env[_HAS_FRAME] and has_frame[slot]:
            compared, changed = compared + 1, changed + (differences != 0)
        env[_HAS_FRAME] = 1
        if (is_final := terminated[slot] or life_lost[slot]) or truncated[slot]:
            returns, discounted = returns + env[_RETURNS], discounted + env[_TOTAL]
            # Agents bootstrap past a time limit, as if rewards went on at their recent rate.
            if not is_final and discount < 1:
                discounted += env[_RECENT] * discount / (1 - discount)
            env[_RETURNS:] = 0
        if terminated[slot] or truncated[slot]:
            episodes, episode_steps = episodes + 1, episode_steps + env[_EPISODE_STEPS]
            env[:] = 0
    sums = (steps, rewarded, 0.0, compared, changed, episodes, episode_steps, returns, discounted)
    for place, value in enumerate(sums):
        totals[place] += value
