"""Checks the rewards and flags that a user's environments return, for a whole batch at once."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from paceline_actors.envs.simulator import LARGEST_NUMBER, as_array
from paceline_actors.tasks import Task
from paceline_base.errors import EnvError


@dataclass(frozen=True)
class StepChecks:
    task: Task

    def refusal(self, problem: str) -> EnvError:
        return EnvError(f"The environment {self.task} returned {problem}. Fix the environment.")

    def rewards(self, values: Any, envs: int, counted: np.ndarray | bool = True) -> np.ndarray:
        """Returns a copy of the rewards as (envs,) float64, with 0 where they are not `counted`."""
        rewards = np.where(counted, self._column("rewards", values, envs), np.float64(0))
        if not np.abs(rewards).max() < LARGEST_NUMBER:
            wrong = rewards[~(np.abs(rewards) < LARGEST_NUMBER)][0]
            raise self.refusal(f"the reward {wrong:g}, which is not a finite number")
        return rewards

    def flags(self, name: str, values: Any, envs: int) -> np.ndarray:
        """Returns a copy of the flags, as (envs,) booleans. Only 0 and 1 count as such, since a
        cast would make true of NaN and of 0.1."""
        flags = self._column(name, values, envs)
        if flags.dtype != bool and len(wrong := flags[(flags != 0) & (flags != 1)]):
            raise self.refusal(f"{name}={wrong[0]:g}, which is neither true nor false")
        return flags.astype(bool)

    def success_flags(self, key: str, values: np.ndarray) -> None:
        """Checks the flags under a key of `info`, which are NaN where an environment gave none."""
        self.flags(f"info[{key!r}]", np.where(np.isnan(values), 0, values), len(values))

    def _column(self, name: str, values: Any, envs: int) -> np.ndarray:
        array = as_array(values)
        if array.shape not in ((envs,), (envs, 1)) or array.dtype.kind not in "biuf":
            raise self.refusal(
                f"{name} of shape {array.shape} and type {array.dtype}, where {envs} numbers "
                "are expected, one for each environment"
            )
        return array.ravel()
