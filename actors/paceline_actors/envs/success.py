"""Judges whether episodes are successes, from the flags in their steps' `info`."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

# By a key of `info`, the steps at which its flag counts. The first is Meta-World's name, and the
# second that of Gymnasium-Robotics and Stable-Baselines3.
SUCCESS_RULES: dict[str, Literal["last", "any"]] = {"success": "any", "is_success": "last"}


class SuccessJudge:
    """Follows the episodes of N environments. A `rule` overrides the convention of each key.

    Attributes:
        success: Whether each episode would be a success if it ended now: 0, 1, or NaN if none of
            its steps has given a flag.
    """

    def __init__(self, envs: int, rule: Literal["last", "any"] | None) -> None:
        self.success, self._has_succeeded = np.full(envs, np.nan), np.zeros(envs, bool)
        self._rule, self._has_seen_a_flag = rule, False

    def begin_episodes(self, slots: Any) -> None:
        self.success[slots], self._has_succeeded[slots] = np.nan, False

    def add(self, slots: Any, numbers: Mapping[str, np.ndarray]) -> None:
        """Takes the numbers in these slots' `info`, which are NaN where a slot gave none."""
        keys = [key for key in SUCCESS_RULES if key in numbers]
        self._has_seen_a_flag |= bool(keys)
        if not self._has_seen_a_flag:
            return
        now = np.full_like(self.success[slots], np.nan)
        for key in keys:
            is_first_flag = np.isnan(now)
            now[is_first_flag] = numbers[key][is_first_flag]
            if (self._rule or SUCCESS_RULES[key]) == "any":
                self._has_succeeded[slots] |= is_first_flag & (now == 1)
        is_unjudged = np.isnan(now) & np.isnan(self.success[slots])
        self.success[slots] = np.where(is_unjudged, np.nan, self._has_succeeded[slots] | (now == 1))
