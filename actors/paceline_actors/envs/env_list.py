"""Single environments as a batch."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from paceline_actors.envs.batch import Steps

if TYPE_CHECKING:  # An actor can run without Gymnasium.
    from paceline_actors.envs.task_env import TaskEnv

_IDLE = (0.0, 0.0, False, False, False, False, False, np.nan)


class EnvList:
    def __init__(self, envs: Sequence["TaskEnv"]) -> None:
        self.envs, self.env_spec = envs, envs[0].env_spec
        self.steps_per_second = envs[0].metadata["render_fps"]
        self.observations = np.zeros((len(envs), *self.env_spec.observation_shape), np.uint8)
        self._frames = self.observations[:, -self.env_spec.frame_shape[0] :]
        self._playing, self._plays_once = list(range(len(envs))), False

    def __len__(self) -> int:
        return len(self.envs)

    def start(self) -> np.ndarray:
        return self._begin(np.arange(len(self)))

    def start_evaluation(self, seeds: Sequence[int], options: Sequence[Any] = ()) -> None:
        """Begins an episode for each seed in the first slots, which stand still once it ends."""
        self._playing, self._plays_once = list(range(len(seeds))), True
        for slot, seed in enumerate(seeds):
            chosen = options[slot] if options else None
            self.observations[slot] = self.envs[slot].reset(seed=seed, options=chosen)[0]

    def _begin(self, slots: np.ndarray) -> np.ndarray:
        for slot in slots.tolist():
            self.observations[slot] = self.envs[slot].reset()[0]
        return self._frames[slots]

    def step(self, actions: np.ndarray) -> Steps:
        # All begin before any finishes, so that their rendered frames are read back at once.
        finishes = [self.envs[slot].begin_step(actions[slot]) for slot in self._playing]
        rows: list[tuple[Any, ...]] = [_IDLE] * len(self)
        numbers: dict[str, np.ndarray] = {}
        for slot, finish in zip(self._playing, finishes, strict=True):
            self.observations[slot], reward, terminated, truncated, info = finish()
            rows[slot] = (
                *(reward, info["learning_reward"], terminated, truncated, info["life_lost"]),
                *(info["stack_restarted"], True, info.get("success", np.nan)),
            )
            for name, value in info.get("numbers", {}).items():
                if name not in numbers:
                    numbers[name] = np.full(len(self), np.nan)
                numbers[name][slot] = value
        columns = np.array(rows, np.float64).T.copy()
        terminated, truncated, life_lost, stack_restarted, was_taken = columns[2:7] > 0
        frames, begun = self._frames.copy(), (terminated | truncated).nonzero()[0]
        if self._plays_once:
            self._playing, begun = [s for s in self._playing if s not in begun], begun[:0]
        return Steps(
            *(frames, columns[0], columns[1], terminated, truncated, life_lost, stack_restarted),
            *(was_taken, was_taken, columns[7], begun, self._begin(begun), numbers),
        )

    def picture(self, frame: np.ndarray) -> np.ndarray:
        """Returns a picture for videos of the first environment, whose newest frame this is."""
        return self.envs[0].render()

    def state(self) -> dict[str, Any]:
        return {"singles": [env.state() for env in self.envs]}

    def restore(self, state: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        is_begun = np.zeros(len(self), bool)
        for slot, (env, saved) in enumerate(zip(self.envs, state["singles"], strict=True)):
            if (observation := env.restore(saved)) is None:
                is_begun[slot] = True
            else:
                self.observations[slot] = observation
        return (begun := np.flatnonzero(is_begun)), self._begin(begun)

    def close(self) -> None:
        for env in self.envs:
            env.close()
