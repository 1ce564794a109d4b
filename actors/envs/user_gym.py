"""The user's own Gymnasium environment, checked at every step."""

import difflib
import importlib
import math
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from actors.config import EnvConfig
from actors.envs.errors import EnvError
from actors.envs.simulator import Outcome, Simulator, to_frame
from actors.tasks import Task
from replay.settings import InputError, fold_name


def _registered_id(task: Task) -> str:
    if task.module:
        try:
            importlib.import_module(task.module)
        except ImportError as error:
            raise InputError(
                f"Cannot import {task.module!r} for {task}: {error}. "
                "Install it, or run from the directory that holds it."
            ) from error
    wanted = task.name.rpartition(":")[2]
    if wanted in gymnasium.registry:
        return wanted
    by_version = sorted(gymnasium.registry.values(), key=lambda spec: -(spec.version or 0))
    for spec in by_version:
        if fold_name(wanted) in (fold_name(spec.id), fold_name(spec.name)):
            return spec.id
    nearest = difflib.get_close_matches(wanted, gymnasium.registry, n=1, cutoff=0)[0]
    raise InputError(
        f"Gymnasium has no environment {wanted!r}. Did you mean {nearest}? "
        "If your own module registers it, write gym:module:Id."
    )


class UserGym(Simulator):
    def __init__(self, task: Task, config: EnvConfig) -> None:
        self._task = task
        self._config = config
        options = {"disable_env_checker": True, **config.kwargs}
        self.env = self._call("its constructor", gymnasium.make, _registered_id(task), **options)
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
        if isinstance(actions, spaces.Discrete):
            self.discrete, self.action_size = True, int(actions.n)
        elif isinstance(actions, spaces.Box) and actions.is_bounded():
            self.discrete, self.action_size = False, math.prod(actions.shape)
        else:
            raise InputError(
                f"{self._task} acts in {actions}, but Paceline needs Discrete or a bounded Box."
            )

    def _call(self, what: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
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

    def reset(self, seed: int, reseed: bool) -> None:
        self._take_result(self._call("reset", self.env.reset, seed=seed), 2)

    def advance(self, action: np.ndarray, frames_left: int) -> Outcome:
        space = self.env.action_space
        if self.discrete:
            own_action = int(space.start + action)
        else:
            scaled = space.low + (action.reshape(space.shape) + 1) / 2 * (space.high - space.low)
            own_action = np.clip(scaled, space.low, space.high).astype(space.dtype)
        result = self._call("step", self.env.step, own_action)
        reward, terminated, truncated, info = self._take_result(result, 5)
        number = np.asarray(reward)
        if number.size != 1 or number.dtype.kind not in "biuf" or not abs(number.item()) < 1e38:
            raise self._refuse(f"the reward {reward!r}, which is not a finite number")
        success = info.get("success", info.get("is_success"))
        success = None if success is None else bool(success)
        return Outcome(float(number.item()), bool(terminated), bool(truncated), success)

    def frame(self) -> np.ndarray:
        return to_frame(self._image, self._config)

    def picture(self) -> np.ndarray:
        return self._image.copy() if self._image.ndim == 3 else np.stack([self._image] * 3, axis=2)

    def close(self) -> None:
        self.env.close()
