"""The user's own Gymnasium environment, checked at every step."""

from collections.abc import Mapping
from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import AddRenderObservation

from paceline_actors.envs.gl_on_demand import GlOnDemand
from paceline_actors.envs.global_random import GlobalRandom
from paceline_actors.envs.gym_actions import action_range
from paceline_actors.envs.gym_observations import FieldReader, leaves
from paceline_actors.envs.gym_source import GymSource
from paceline_actors.envs.gym_wrappers import WrapperCheck, tap_score
from paceline_actors.envs.simulator import SUCCESS_RULES, Outcome, Simulator, as_array, numbers_in
from paceline_actors.media import draw_fields
from paceline_base.errors import InputError


def _is_nan(value: Any) -> bool:
    array = as_array(value)
    return array.dtype.kind == "f" and bool(np.isnan(array).all())


class _ByteFrames(gymnasium.Wrapper):
    """Renders uint8 frames where the environment renders floats from 0 to 1, as MinAtar does."""

    def __init__(self, env: gymnasium.Env, gl: GlOnDemand) -> None:
        super().__init__(env)
        self._gl = gl

    def render(self) -> Any:
        with self._gl.drawing():
            frame: Any = self.env.render()
        if not (isinstance(frame, np.ndarray) and frame.dtype.kind == "f"):
            return frame
        if not 0 <= frame.min() <= frame.max() <= 1:
            raise ValueError(
                f"it drew floats from {frame.min():g} to {frame.max():g}. Give uint8, or floats "
                "from 0 to 1"
            )
        return (255 * frame).round().astype(np.uint8)


class UserGym(Simulator):
    def __init__(self, source: GymSource) -> None:
        self._source, self._task, self._config = source, source.task, source.config
        self._call, self._refuse, self._gl = source.call, source.refusal, source.gl
        self.env = source.env
        sees_an_image = any(leaf.image_shape for leaf in leaves(self.env.observation_space))
        if self._config.pixels and not sees_an_image:
            with self._gl.watching():
                self.env = self._rendered()
        self._wrapper_check = WrapperCheck(self.env, self._task)
        self._score_tap = tap_score(self.env)
        self.own_module = type(self.env.unwrapped).__module__
        self.found_gl = self._gl.was_needed and not self._gl.problem
        self.frames_per_second = self.env.metadata.get("render_fps") or 30.0
        self.actions = action_range(self.env.action_space, self._task)
        self._reader = FieldReader(self.env.observation_space, self._config, self._task)
        self.fields, self.warnings = self._reader.fields, self._reader.warnings
        self._observation: Any = None

    def _rendered(self) -> Any:
        """Returns the environment wrapped to observe its rendered frames, and with `env.proprio`
        its own observation too."""
        if self.env.render_mode != "rgb_array":
            if "rgb_array" not in self.env.metadata.get("render_modes", ()):
                raise InputError(
                    f"env.pixels=true needs the render mode rgb_array, which {self._task} lacks. "
                    "Drop it, to learn from what the environment observes."
                )
            self.env.close()
            self.env = self._source.make(render_mode="rgb_array")
        # The wrapper resets it with no seed, and Gymnasium's MuJoCo aims its camera at that state.
        self._call("reset", self.env.reset, seed=0)
        return self._call(
            "render",
            AddRenderObservation,
            _ByteFrames(self.env, self._gl),
            not self._config.proprio,
        )

    def _take_result(self, result: Any, length: int) -> list[Any]:
        self._observation, *others = self._source.results(result, length)
        return others

    def _reward(self, value: Any) -> float:
        number = as_array(value)
        if number.size != 1 or number.dtype.kind not in "biuf" or not abs(number.item()) < 1e38:
            raise self._refuse(f"the reward {value!r}, which is not a finite number")
        return float(number.item())

    def _flag(self, name: str, value: Any) -> bool:
        """`bool` would make true of NaN, of 0.1 and of "False"."""
        flag = as_array(False if value is None else value)
        if flag.size != 1 or flag.dtype.kind not in "biuf" or flag.item() not in (0, 1):
            raise self._refuse(f"{name}={value!r:.60}, which is neither true nor false")
        return bool(flag.item())

    def _success(self, info: Any) -> tuple[bool | None, Literal["last", "any"]]:
        """Returns the success flag in `info`, and the steps at which it counts by convention. A
        flag that is missing, None or NaN gives None."""
        if not isinstance(info, Mapping | None):
            raise self._refuse(f"the info {info!r:.60}, which is not a dictionary")
        for key, rule in SUCCESS_RULES.items():
            value = info.get(key) if info else None
            if value is not None and not _is_nan(value):
                return self._flag(f"info[{key!r}]", value), rule
        return None, "any"

    def reset(self, seed: int, reseed: bool) -> None:
        self._source.random = GlobalRandom(seed)
        # Apart from `seed`, which gives the environment's own generator the same stream.
        self.env.action_space.seed(seed + 1)
        self.env.observation_space.seed(seed + 2)
        if self._score_tap:
            self._score_tap.rewards.clear()
        self._take_result(self._call("reset", self.env.reset, seed=seed), 2)

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        env_action: Any = self.actions.env_action(action)
        if isinstance(self.env.action_space, spaces.Discrete):
            env_action = int(env_action)
        result = self._call("step", self.env.step, env_action)
        reward, terminated, truncated, info = self._take_result(result, 5)
        self._wrapper_check.after_step()
        score = reward = self._reward(reward)
        if tap := self._score_tap:
            score, tap.rewards = sum(map(self._reward, tap.rewards), 0.0), []
        return Outcome(
            score,
            self._flag("terminated", terminated),
            self._flag("truncated", truncated),
            *self._success(info),
            learning_reward=reward,
            numbers=numbers_in(info or {}),
        )

    def observe(self) -> dict[str, np.ndarray]:
        try:
            return self._reader.read(self._observation)
        except ValueError as error:
            raise self._refuse(str(error)) from None

    def picture(self) -> np.ndarray:
        """Returns a picture for videos: the observation's one image as it came, or else a drawing
        of the images or numbers that the agent sees."""
        leaf = self._reader.leaves[0]
        if not leaf.path and self.fields.lone_uint8_image and leaf.image_shape[2] in (1, 3):  # type: ignore[index]
            image = np.atleast_3d(leaf.channels_last(as_array(self._observation)))
            return np.broadcast_to(image, (*image.shape[:2], 3)).copy()
        if not self.fields.images and self.env.render_mode == "rgb_array":
            return np.array(self._call("render", _ByteFrames(self.env, self._gl).render))
        return draw_fields(self.fields, self.fields.pack(self.observe()))

    def close(self) -> None:
        self.env.close()
