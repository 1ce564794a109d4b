"""A batch of one environment as a Gymnasium environment, for users and for recording."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from paceline_actors.envs.batch import first_observation
from paceline_actors.envs.env_list import EnvList
from paceline_actors.envs.vector_task import VectorTask


class TaskEnv(gymnasium.Env[np.ndarray, Any]):
    """Shows a task as actors step it.

    Rewards are raw and an episode is a whole game. What differs for learning is in `info`:
    `learning_reward`, `life_lost` and `stack_restarted`. Observations are stacked frames, which
    `paceline_replay.fields` describes. Each is a new array, so callers may keep it.
    """

    render_mode = "rgb_array"

    def __init__(self, batch: EnvList | VectorTask, seed: int | None = None) -> None:
        self.batch, self.env_spec = batch, batch.env_spec
        self.simulator: Any = batch.traits  # Each suite adds attributes of its own.
        spec = self.env_spec
        self.observation_space = spaces.Box(0, 255, spec.observation_shape, np.uint8)
        self.action_space = (
            spaces.Discrete(spec.action_size, seed=seed)
            if spec.discrete
            else spaces.Box(-1, 1, (spec.action_size,), np.float32, seed=seed)
        )
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": batch.steps_per_second}
        self._needs_reset, self._observation = True, np.zeros(spec.observation_shape, np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.batch.start_evaluation([seed], [options])
        self._needs_reset, self._observation = False, first_observation(self.batch)
        return self._observation.copy(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._needs_reset:
            raise gymnasium.error.ResetNeeded("No episode is under way: call reset() first.")
        try:
            actions = self.env_spec.checked_actions(np.asarray(action)[None])
        except ValueError:
            raise ValueError(f"The action {action!r} is not in {self.action_space}.") from None
        steps = self.batch.step(actions)
        info: dict[str, Any] = {
            "learning_reward": steps.learning_rewards.item(),
            "life_lost": steps.life_lost.item(),
            "stack_restarted": steps.stack_restarted.item(),
        }
        if not np.isnan(success := steps.success.item()):
            info["success"] = bool(success)
        numbers = {name: value.item() for name, value in steps.numbers.items()}
        if numbers := {name: value for name, value in numbers.items() if not np.isnan(value)}:
            info["numbers"] = numbers
        terminated, truncated = steps.terminated.item(), steps.truncated.item()
        self._needs_reset = terminated or truncated
        if len(steps.begun):  # A vector environment already shows its next episode.
            last = steps.frames[0]
            self._observation = np.concatenate([self._observation[len(last) :], last])
        else:
            self._observation = first_observation(self.batch)
        return self._observation.copy(), steps.rewards.item(), terminated, truncated, info

    def render(self) -> Any:
        return self.batch.picture(self.env_spec.newest_frame(self._observation))

    def close(self) -> None:
        self.batch.close()
