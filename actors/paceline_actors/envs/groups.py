"""The environments of one actor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

import numpy as np

from paceline_replay.spec import EnvSpec

if TYPE_CHECKING:  # An actor can run without Gymnasium.
    from paceline_actors.envs.task_env import StepResult, TaskEnv


class EnvGroup(Protocol):
    """Nothing resets by itself, so no transition is invented between two episodes."""

    env_spec: EnvSpec

    def __len__(self) -> int: ...
    def reset(self, index: int) -> np.ndarray: ...
    def step(self, actions: np.ndarray) -> list["StepResult"]: ...
    def close(self) -> None: ...


def step_together(envs: Sequence["TaskEnv"], actions: np.ndarray) -> list["StepResult"]:
    """Steps each environment, and reads all of their rendered frames back at once."""
    begun = [env.begin_step(action) for env, action in zip(envs, actions, strict=True)]
    return [finish() for finish in begun]


class EnvList:
    def __init__(self, envs: Sequence["TaskEnv"]) -> None:
        self.envs = envs
        self.env_spec = envs[0].env_spec

    def __len__(self) -> int:
        return len(self.envs)

    def reset(self, index: int) -> np.ndarray:
        return self.envs[index].reset()[0]

    def step(self, actions: np.ndarray) -> list["StepResult"]:
        return step_together(self.envs, actions)

    def close(self) -> None:
        for env in self.envs:
            env.close()
