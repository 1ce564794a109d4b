"""Counts what an agent meets in its environments, for the diagnosis of its run."""

import threading
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from paceline_actors.envs.task_env import StepResult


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


@dataclass
class _ReturnSum:
    """Sums the discounted returns from every step so far, without keeping the rewards."""

    steps: int = 0
    total: float = 0.0
    weight: float = 0.0  # The sum of the discounts under which those steps see the last reward.
    recent_rewards: float = 0.0  # The rewards so far, each discounted by its age.

    def add(self, reward: float, discount: float) -> None:
        self.steps += 1
        self.weight = discount * self.weight + 1
        self.recent_rewards = discount * self.recent_rewards + reward
        self.total += self.weight * reward

    def total_if_continued(self, discount: float) -> float:
        """Returns the sum if rewards went on at their recent rate. Agents bootstrap past a time
        limit, so their values include what would have followed it."""
        if discount == 1:
            return self.total
        return self.total + self.recent_rewards * discount / (1 - discount)


class StepMeter:
    """Follows the episodes of several environments. Any thread may call `take`."""

    def __init__(self, envs: int, discount: float) -> None:
        self._discount = discount
        self._totals = StepTotals()
        self._lock = threading.Lock()
        self._episode_steps = [0] * envs
        self._last_frames = [b""] * envs
        self._returns = [_ReturnSum() for _ in range(envs)]

    def continue_episode(self, slot: int, steps: int) -> None:
        """Notes that an environment's episode was resumed after so many steps."""
        self._episode_steps[slot] = steps

    def add(self, slot: int, result: "StepResult", frame: np.ndarray) -> None:
        """Counts one step of an environment, which led to this frame."""
        _, _, terminated, truncated, info = result
        reward, returns, pixels = (
            float(info["learning_reward"]),
            self._returns[slot],
            frame.tobytes(),
        )
        returns.add(reward, self._discount)
        self._episode_steps[slot] += 1
        last_frame, self._last_frames[slot] = self._last_frames[slot], pixels
        with self._lock:
            totals = self._totals
            totals.steps += 1
            totals.rewarded_steps += reward != 0
            totals.largest_reward = max(totals.largest_reward, abs(reward))
            if last_frame:
                totals.compared_frames += 1
                totals.changed_frames += pixels != last_frame
            if (is_final := terminated or info["life_lost"]) or truncated:
                totals.returns += returns.steps
                totals.discounted_returns += (
                    returns.total if is_final else returns.total_if_continued(self._discount)
                )
                self._returns[slot] = _ReturnSum()
            if terminated or truncated:
                totals.episodes += 1
                totals.episode_steps += self._episode_steps[slot]
                self._episode_steps[slot], self._last_frames[slot] = 0, b""

    def take(self) -> StepTotals:
        """Returns the sums since the last call."""
        with self._lock:
            totals, self._totals = self._totals, StepTotals()
        return totals
