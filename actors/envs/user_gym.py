"""The user's own Gymnasium environment, checked at every step."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from actors.config import EnvConfig
from actors.envs.gl_on_demand import GlOnDemand
from actors.envs.global_random import GlobalRandom
from actors.envs.gym_actions import into_box, require_usable
from actors.envs.gym_registry import registered_id
from actors.envs.simulator import Outcome, Simulator, to_frame
from actors.tasks import Task
from paceline_base.errors import EnvError, InputError


def _is_nan(value: Any) -> bool:
    array = np.asarray(value)
    return array.dtype.kind == "f" and bool(np.isnan(array).all())


class UserGym(Simulator):
    def __init__(self, task: Task, config: EnvConfig, seed: int = 0) -> None:
        self._task = task
        self._config = config
        options = {"disable_env_checker": True, **config.kwargs}
        self._random = GlobalRandom(seed)
        self._gl = GlOnDemand()
        with self._gl.watching():
            with GlobalRandom(0).installed():  # A module is imported once, for all of its users.
                name = registered_id(task)
            self.env = self._call("its constructor", gymnasium.make, name, **options)
        self.found_gl = self._gl.was_needed and not self._gl.problem
        self.frames_per_second = self.env.metadata.get("render_fps") or 30.0
        self._read_spaces()
        self._image = np.empty(0, np.uint8)

    def _read_spaces(self) -> None:
        images, actions = self.env.observation_space, self.env.action_space
        shape: tuple[int, ...] = images.shape or ()
        self._shape = shape
        is_image = len(shape) == 2 or (len(shape) == 3 and {shape[0], shape[2]} & {1, 3})
        if not is_image or images.dtype != np.uint8:
            raise InputError(
                f"{self._task} observes {images}, but Paceline needs uint8 images shaped (H, W), "
                "(H, W, C) or (C, H, W) with 1 or 3 channels. Gymnasium's AddRenderObservation "
                "wrapper turns rendered frames into observations."
            )
        self.channels = 1 if len(shape) == 2 else shape[2] if shape[2] in (1, 3) else shape[0]
        require_usable(actions, self._task)
        self.discrete = isinstance(actions, spaces.Discrete)
        self.action_size = int(actions.n) if self.discrete else math.prod(actions.shape)

    def _call(self, what: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            with self._random.installed():
                return function(*args, **kwargs)
        except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError) as error:
            raise InputError(f"{self._task} needs a package that is missing: {error}") from error
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}\n{self._gl.problem}".rstrip()
            raise EnvError(f"The environment {self._task} raised in {what}: {cause}") from error

    def _refuse(self, problem: str) -> EnvError:
        return EnvError(f"The environment {self._task} returned {problem}. Fix the environment.")

    def _take_result(self, result: Any, length: int) -> tuple[Any, ...]:
        if not isinstance(result, tuple) or len(result) != length:
            raise self._refuse(f"something other than Gymnasium's tuple of {length}")
        image = np.asarray(result[0])
        if image.shape != self._shape or image.dtype != np.uint8:
            raise self._refuse(
                f"an observation of shape {image.shape} and type {image.dtype}, "
                f"where its space declares shape {self._shape} and type uint8"
            )
        if image.ndim == 3 and image.shape[2] not in (1, 3):
            image = image.transpose(1, 2, 0)
        self._image = image[..., 0] if image.shape[2:] == (1,) else image
        return result[1:]

    def _flag(self, name: str, value: Any) -> bool:
        """`bool` would make true of NaN, of 0.1 and of "False"."""
        flag = np.asarray(False if value is None else value)
        if flag.size != 1 or flag.dtype.kind not in "biuf" or flag.item() not in (0, 1):
            raise self._refuse(f"{name}={value!r:.60}, which is neither true nor false")
        return bool(flag.item())

    def _success(self, info: Any) -> bool | None:
        """None and NaN say nothing of it."""
        if not isinstance(info, Mapping | None):
            raise self._refuse(f"the info {info!r:.60}, which is not a dictionary")
        for key in ("success", "is_success"):
            value = info.get(key) if info else None
            if value is not None and not _is_nan(value):
                return self._flag(f"info[{key!r}]", value)
        return None

    def reset(self, seed: int, reseed: bool) -> None:
        self._random = GlobalRandom(seed)
        # Apart from `seed`, which gives the environment's own generator the same stream.
        self.env.action_space.seed(seed + 1)
        self.env.observation_space.seed(seed + 2)
        self._take_result(self._call("reset", self.env.reset, seed=seed), 2)

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        space = self.env.action_space
        own_action = int(space.start + action) if self.discrete else into_box(action, space)
        result = self._call("step", self.env.step, own_action)
        reward, terminated, truncated, info = self._take_result(result, 5)
        number = np.asarray(reward)
        if number.size != 1 or number.dtype.kind not in "biuf" or not abs(number.item()) < 1e38:
            raise self._refuse(f"the reward {reward!r}, which is not a finite number")
        return Outcome(
            float(number.item()),
            self._flag("terminated", terminated),
            self._flag("truncated", truncated),
            self._success(info),
        )

    def frame(self) -> np.ndarray:
        return to_frame(self._image, self._config)

    def picture(self) -> np.ndarray:
        return self._image.copy() if self._image.ndim == 3 else np.stack([self._image] * 3, axis=2)

    def close(self) -> None:
        self.env.close()
