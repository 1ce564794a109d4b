"""The environments of one actor."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from paceline_actors.envs.batch import Steps
from paceline_replay.spec import EnvSpec

if TYPE_CHECKING:  # An actor can run without Gymnasium.
    from paceline_actors.envs.task_env import StepResult, TaskEnv


def step_together(envs: Sequence["TaskEnv"], actions: np.ndarray) -> list["StepResult"]:
    """Steps each environment, and reads all of their rendered frames back at once."""
    begun = [env.begin_step(action) for env, action in zip(envs, actions, strict=True)]
    return [finish() for finish in begun]


def as_steps(spec: EnvSpec, results: Sequence["StepResult"]) -> Steps:
    """Returns single environments' results as a batch's, in which no episode begins."""
    observations, rewards, terminated, truncated, infos = zip(*results, strict=True)
    frames, everywhere = (
        np.stack([*map(spec.newest_frame, observations)]),
        np.ones(len(infos), bool),
    )
    names = dict.fromkeys(name for info in infos for name in info.get("numbers", ()))
    return Steps(
        frames,
        np.array(rewards, float),
        np.array([info["learning_reward"] for info in infos], float),
        np.array(terminated),
        np.array(truncated),
        np.array([bool(info["life_lost"]) for info in infos]),
        np.array([bool(info["stack_restarted"]) for info in infos]),
        *(everywhere, everywhere),
        np.array([info.get("success", np.nan) for info in infos], float),
        *(np.empty(0, np.int64), frames[:0]),
        {n: np.array([i.get("numbers", {}).get(n, np.nan) for i in infos]) for n in names},
    )


class Resetting:
    """Makes an `EnvBatch` of environments that have `reset(index)` and `step_each(actions)`."""

    env_spec: EnvSpec
    reset: Any
    step_each: Any
    __len__: Any

    def _begin(self, slots: np.ndarray) -> np.ndarray:
        for slot in slots:
            self.observations[slot] = self.reset(slot)
        return self.observations[slots, -self.env_spec.frame_shape[0] :]

    def start(self) -> np.ndarray:
        self.observations = np.zeros((len(self), *self.env_spec.observation_shape), np.uint8)
        return self._begin(np.arange(len(self)))

    def step(self, actions: np.ndarray) -> Steps:
        steps = as_steps(self.env_spec, results := self.step_each(actions))
        self.observations = np.stack([result[0] for result in results])
        steps.begun = np.flatnonzero(steps.terminated | steps.truncated)
        steps.first_frames = self._begin(steps.begun)
        return steps


class EnvList(Resetting):
    def __init__(self, envs: Sequence["TaskEnv"]) -> None:
        self.envs = envs
        self.env_spec = envs[0].env_spec

    def __len__(self) -> int:
        return len(self.envs)

    def reset(self, index: int) -> np.ndarray:
        return self.envs[index].reset()[0]

    def step_each(self, actions: np.ndarray) -> list["StepResult"]:
        return step_together(self.envs, actions)

    def state(self) -> dict[str, Any]:
        return {"singles": [env.state() for env in self.envs]}

    def restore(self, state: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        self.observations = np.zeros((len(self), *self.env_spec.observation_shape), np.uint8)
        begun = []
        for slot, (env, saved) in enumerate(zip(self.envs, state["singles"], strict=True)):
            if (observation := env.restore(saved)) is None:
                begun.append(slot)
            else:
                self.observations[slot] = observation
        return np.array(begun, np.int64), self._begin(np.array(begun, np.int64))

    def close(self) -> None:
        for env in self.envs:
            env.close()
