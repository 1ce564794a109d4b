"""The Gymnasium environment that actors and the evaluator step."""

import zlib
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from paceline_actors.config import EnvConfig
from paceline_actors.envs.frame_stack import FrameStacks
from paceline_actors.envs.simulator import Outcome, Simulator
from paceline_replay.spec import EnvSpec

StepResult = tuple[np.ndarray, float, bool, bool, dict[str, Any]]


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


class TaskEnv(gymnasium.Env[np.ndarray, Any]):
    """Repeats actions, stacks frames and judges success.

    Rewards are raw and an episode is a whole game. What differs for learning is in `info`:
    `learning_reward`, `life_lost` and `stack_restarted`. Observations are stacked frames, which
    `paceline_replay.fields` describes.
    """

    render_mode = "rgb_array"

    def __init__(self, simulator: Simulator, config: EnvConfig, seed: int | None = None) -> None:
        self.simulator = simulator
        actions = simulator.actions
        self.env_spec = EnvSpec(
            simulator.fields, config.frame_stack, simulator.padding, actions.discrete, actions.size
        )
        self.observation_space = spaces.Box(0, 255, self.env_spec.observation_shape, np.uint8)
        self.action_space = (
            spaces.Discrete(actions.size, seed=seed)
            if actions.discrete
            else spaces.Box(-1, 1, (actions.size,), np.float32, seed=seed)
        )
        steps_per_second = simulator.frames_per_second / config.action_repeat
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": steps_per_second}
        self._action_repeat = config.action_repeat
        self._time_limit_frames = config.max_episode_frames or simulator.time_limit_frames
        self._success_rule = config.success
        self._first_seed = seed
        self._stack = FrameStacks(self.env_spec, 1)
        self._start: dict[str, Any] = {}
        self._actions: list[np.ndarray] = []
        self._frames = 0
        self._success: bool | None = None
        self._success_is_final = False
        self._needs_reset = True

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        seed = self._first_seed if seed is None else seed
        self._first_seed = None
        super().reset(seed=seed)
        start = {
            "seed": draw_seed(self.np_random) if seed is None else seed,
            "reseed": seed is not None,
            "carried": self.simulator.carried_state(),
            **{choice: (options or {}).get(choice) for choice in ("task", "start")},
        }
        return self._begin(start), {}

    def _begin(self, start: dict[str, Any]) -> np.ndarray:
        self.simulator.choose_task(start.get("task"))
        self.simulator.choose_start(start.get("start"))
        self.simulator.reset(start["seed"], start["reseed"])
        self._start, self._actions, self._frames = start, [], 0
        self._success, self._success_is_final, self._needs_reset = None, False, False
        return self._stacked(self.simulator.observe(), restarts=True)

    def _stacked(self, values: dict[str, np.ndarray], restarts: bool) -> np.ndarray:
        """Adds a frame to the stack. Each observation is a new array, so callers may keep it."""
        frames = self.env_spec.fields.pack(values)[None]
        if restarts:
            self._stack.restart(slice(None), frames)
        else:
            self._stack.push(frames)
        return self._stack.observations[0].copy()

    def step(self, action: Any) -> StepResult:
        return self.begin_step(action)()

    def begin_step(self, action: Any) -> Callable[[], StepResult]:
        """Takes the step and starts to draw its frame. Returns the function that finishes it."""
        if self._needs_reset:
            raise gymnasium.error.ResetNeeded("No episode is under way: call reset() first.")
        action = self._checked(action)
        self._actions.append(action)
        reward, learning_reward, life_lost = 0.0, 0.0, False
        for frames_left in reversed(range(self._action_repeat)):
            outcome = self.simulator.advance(action, frames_left)
            self._frames += 1
            reward += outcome.reward
            wrapped = outcome.learning_reward
            learning_reward += outcome.reward if wrapped is None else wrapped
            life_lost |= outcome.life_lost
            self._judge_success(outcome)
            out_of_time = outcome.truncated or self._frames == self._time_limit_frames
            if outcome.terminated or out_of_time:
                self._needs_reset = True
                break
        restart = life_lost and self.simulator.restarts_stack_on_life_loss
        finish_observation = self.simulator.begin_observation()
        if self.simulator.clips_rewards:
            learning_reward = float(np.sign(learning_reward))
        info: dict[str, Any] = {
            "learning_reward": learning_reward,
            "life_lost": life_lost,
            "stack_restarted": restart,
        }
        if self._success is not None:
            info["success"] = self._success
        if outcome.numbers:
            info["numbers"] = outcome.numbers
        terminated = bool(outcome.terminated)

        def finish() -> StepResult:
            observation = self._stacked(finish_observation(), restart)
            return observation, reward, terminated, bool(out_of_time) and not terminated, info

        return finish

    def _judge_success(self, outcome: Outcome) -> None:
        """Notes whether the episode would count as a success if it ended at this frame."""
        if outcome.success and (self._success_rule or outcome.success_rule) == "any":
            self._success_is_final = True
        if outcome.success is not None or self._success is not None:
            self._success = self._success_is_final or bool(outcome.success)

    def _checked(self, action: Any) -> np.ndarray:
        spec = self.env_spec
        array = np.array(action, spec.action_dtype)
        if array.shape != spec.action_shape or (
            not 0 <= array < spec.action_size if spec.discrete else not np.isfinite(array).all()
        ):
            raise ValueError(f"The action {action!r} is not in {self.action_space}.")
        return array if spec.discrete else array.clip(-1, 1)

    def render(self) -> Any:
        return self.simulator.picture()

    def close(self) -> None:
        self.simulator.close()

    def state(self) -> dict[str, Any]:
        """How the episode began and the actions since. Playing them again restores any simulator
        that is deterministic for a seed, with no access to its insides."""
        return {
            "start": self._start,
            "actions": np.array(self._actions, self.env_spec.action_dtype),
            "rng": self.np_random.bit_generator.state,
            "checksum": zlib.crc32(self._stack.observations.tobytes()),
        }

    def restore(self, state: dict[str, Any]) -> np.ndarray | None:
        """The current observation, or None if the episode did not play out the same."""
        if not state["start"]:
            return None
        self._first_seed = None
        self.np_random.bit_generator.state = state["rng"]
        self.simulator.restore_carried_state(state["start"]["carried"])
        observation = self._begin(state["start"])
        for action in state["actions"]:
            observation = self.step(action)[0]
            if self._needs_reset:
                return None
        return observation if zlib.crc32(observation.tobytes()) == state["checksum"] else None
