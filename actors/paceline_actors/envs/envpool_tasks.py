"""`envpool:` tasks: EnvPool's simulators, as vector environments that keep Gymnasium's promises."""

import ctypes
import math
import os
import sys
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
import optree
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv

from paceline_actors.config import EnvConfig
from paceline_actors.envs.success import SUCCESS_RULES
from paceline_actors.gl import prepare_gl
from paceline_actors.tasks import Task, require_known_id
from paceline_base.errors import InputError
from paceline_base.names import did_you_mean

_WHOLE_GAMES = "Scores are of whole games with raw rewards, and atari: tasks learn from lives."
_REFUSED_ARGUMENTS = {
    "batch_size": "An actor steps all of its environments together.",
    "seed": "The run's seed gives each environment its own.",
    "env_seed": "The run's seed gives each environment its own.",
    "max_episode_steps": "Give env.max_episode_frames instead.",
    "stack_num": "Give env.frame_stack instead.",
    "frame_stack": "Give env.frame_stack instead.",
    "from_pixels": "Give env.pixels=true instead.",
    "reward_clip": _WHOLE_GAMES,
    "episodic_life": _WHOLE_GAMES,
}
_REFUSED_GAME_ARGUMENTS = {"frame_skip": "Give env.action_repeat instead, so that frames count."}
_RENDER_ARGUMENTS = {"render_mode", "render_camera_id", "render_width", "render_height"}
# These keys of `info` are EnvPool's bookkeeping, and no measurements of the task.
_BOOKKEEPING = {"env_id", "players", "elapsed_step", "reward", "terminated", "ram"}


def _envpool() -> Any:
    import envpool  # It is imported late, since `_load_egl_first` must be able to precede it.

    return envpool


def task_ids() -> list[str]:
    return list(_envpool().list_all_envs())


def _spec(name: str, **arguments: Any) -> Any:
    try:
        return _envpool().make_spec(name, **arguments)
    except ImportError as error:  # Procgen needs Qt, and says how to install it.
        raise InputError(f"envpool:{name} cannot be loaded: {error}") from None


def _own_settings(task: Task) -> dict[str, Any]:
    require_known_id(task, task_ids())
    return dict(_spec(task.name).config._asdict())


def _is_video_game(own_settings: dict[str, Any]) -> bool:
    """Whether `frame_skip` repeats an action, as on Atari and Doom. In a MuJoCo task it is the
    number of physics steps in one frame."""
    return "stack_num" in own_settings


def _is_mujoco(own_settings: dict[str, Any]) -> bool:
    """Whether the task is one of MuJoCo's, which alone have this setting."""
    return "frame_stack" in own_settings


@cache
def _load_egl_first() -> bool:
    """Loads the system's EGL as global symbols, and returns whether that came before EnvPool.

    Otherwise EnvPool's MuJoCo ends the process at its first image.
    """
    with suppress(OSError):  # A task that needs EGL is refused later.
        ctypes.CDLL("libEGL.so.1", ctypes.RTLD_GLOBAL)
    return "envpool" not in sys.modules


def _require_renderer(task: Task) -> None:
    if not _load_egl_first():
        raise InputError(
            f"{task} cannot render in a process that has already imported envpool. Start a new "
            "process, or train without --serial."
        )
    prepare_gl()
    if (backend := os.environ["MUJOCO_GL"]).lower() != "egl":
        raise InputError(
            f"{task} renders only through EGL, and this machine uses {backend}. Install EGL "
            "(libegl1 on Debian), and leave MUJOCO_GL unset."
        )


def default_settings(task: Task, config: EnvConfig) -> dict[str, Any]:
    """Returns the settings that replace a preset's on this task."""
    if not _is_video_game(own := _own_settings(task)):
        return {"env.action_repeat": 1}
    return {
        "env.action_repeat": own["frame_skip"],
        "env.frame_stack": own["stack_num"],
        "env.grayscale": True,
    }


def env_maker(task: Task, config: EnvConfig) -> Callable[..., VectorEnv]:
    if renders := config.pixels or config.kwargs.get("render_mode"):
        _load_egl_first()
    own = _own_settings(task)
    is_game = _is_video_game(own)
    config.refuse_kwargs(_REFUSED_ARGUMENTS | (_REFUSED_GAME_ARGUMENTS if is_game else {}))
    for key in config.kwargs.keys() - own.keys() - _RENDER_ARGUMENTS:
        hint = did_you_mean(key, {name: name for name in own})
        raise InputError(
            f"EnvPool has no argument {key} for {task}.{hint} Remove env.kwargs.{key}."
        )
    if own["max_num_players"] > 1:
        raise InputError(f"{task} has several players, and Paceline trains one. Name another task.")
    arguments: dict[str, Any] = {"num_threads": 1}  # Paceline gives each actor one core.
    frames_per_call = config.action_repeat if is_game else 1
    if config.max_episode_frames:
        arguments["max_episode_steps"] = math.ceil(config.max_episode_frames / frames_per_call)
    if is_game:
        arguments |= {"frame_skip": config.action_repeat, "stack_num": 1}
        arguments |= {"img_height": config.size, "img_width": config.size}
    if "use_combined_action" in own:  # Doom's buttons are otherwise numbers without bounds.
        arguments["use_combined_action"] = True
    if "gray_scale" in own:
        arguments["gray_scale"] = config.grayscale
    if _is_mujoco(own) and config.pixels:
        arguments["from_pixels"] = True
        arguments["render_width"] = arguments["render_height"] = config.size
    if _is_mujoco(own) and renders:
        _require_renderer(task)
    latched = [key for key, rule in SUCCESS_RULES.items() if (config.success or rule) == "any"]
    calls_per_step = config.action_repeat // frames_per_call
    return partial(SeededPool, task.name, calls_per_step, latched, **arguments)


def _put(batch: Any, rows: np.ndarray, part: Any) -> None:
    """Writes the nested arrays of `part` into these rows of those of `batch`."""
    for whole, values in zip(optree.tree_leaves(batch), optree.tree_leaves(part), strict=True):
        whole[rows] = values


class SeededPool(VectorEnv):
    """EnvPool takes a seed only when a pool is made, so a reset with a seed makes a new pool."""

    def __init__(
        self, name: str, calls_per_step: int, latched: list[str], num_envs: int, **arguments: Any
    ) -> None:
        """A step repeats its action for `calls_per_step` calls. A flag of `info` that is named in
        `latched` is true after a step if it was true after any of them."""
        self._calls_per_step, self._latched = calls_per_step, latched
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self._make_pool = partial(_envpool().make_gymnasium, name, num_envs=num_envs, **arguments)
        self.render_mode, spec = arguments.get("render_mode"), _spec(name, **arguments)
        with warnings.catch_warnings(action="ignore"):  # It rounds float64 bounds to float32.
            self.single_observation_space = spec.gymnasium_observation_space
            self.single_action_space = spec.gymnasium_action_space
        if isinstance(self.single_observation_space, spaces.Dict):
            # MuJoCo Playground gives this to a critic alone. A policy that saw it would cheat.
            self.single_observation_space.spaces.pop("privileged_state", None)
        self._most_calls = arguments.get("max_episode_steps", math.inf)
        self._pool: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        with warnings.catch_warnings(action="ignore"):  # The pool makes its spaces again.
            if seed is not None or self._pool is None:
                self._pool = self._make_pool(seed=seed or 0)
            self._cut_rows = np.arange(0)
            return self._pool.reset()[0], {}

    def step(self, actions: np.ndarray) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = result = self._pool.step(actions)
        calls = info["elapsed_step"]  # Of each episode. It is 0 after a call that was a reset.
        if len(self._cut_rows):
            _put(observations, self._cut_rows, self._pool.reset(self._cut_rows)[0])
            calls[self._cut_rows] = 0
        for _ in range(self._calls_per_step - 1):
            goes_on = ~(terminated | truncated) & (calls > 0) & (calls < self._most_calls)
            if goes_on.any():
                self._repeat(actions, np.flatnonzero(goes_on), result)
        # Some of EnvPool's tasks ignore their time limit. The next step resets their rows.
        self._cut_rows = np.flatnonzero((calls >= self._most_calls) & ~(terminated | truncated))
        truncated[self._cut_rows] = True
        measured = {key: value for key, value in info.items() if key not in _BOOKKEEPING}
        return observations, rewards, terminated, truncated, measured

    def _repeat(self, actions: np.ndarray, rows: np.ndarray, result: tuple[Any, ...]) -> None:
        """Takes these rows' actions again, and brings the arrays of `result` up to date."""
        later = _, rewards, _, _, info = self._pool.step(actions[rows], rows)
        rewards += result[1][rows]
        for key in info.keys() & self._latched:
            info[key] = np.maximum(info[key], result[4][key][rows])
        _put(result, rows, later)

    def render(self) -> Any:
        """Returns a batch with the first environment's picture."""
        return self._pool.render()

    def close_extras(self, **_: Any) -> None:
        self._pool = None  # Its threads end when it is freed.
