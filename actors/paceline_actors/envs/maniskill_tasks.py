"""`maniskill:` tasks, set up as ManiSkill's own baselines and evaluation set them up."""

import io
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import gymnasium
import mani_skill.envs  # noqa: F401 - It registers the tasks.
from gymnasium import spaces
from gymnasium.vector import VectorEnv, VectorWrapper
from mani_skill.utils.common import flatten_state_dict, to_numpy
from mani_skill.utils.gym_utils import convert_observation_to_space
from mani_skill.utils.registration import REGISTERED_ENVS
from mani_skill.vector.wrappers.gymnasium import ManiSkillVectorEnv

from paceline_actors.config import EnvConfig
from paceline_actors.envs.gym_registry import import_module_of
from paceline_actors.tasks import Task, require_known_id
from paceline_base.errors import InputError

_GPU_ENVS = 1024  # Of the one actor, as in the published recipes.


def task_ids() -> list[str]:
    return list(REGISTERED_ENVS)


def _sim_backend(config: EnvConfig) -> str:
    """ManiSkill's `auto` follows the number of environments, and so could give an evaluator other
    physics than the actors have. This choice follows the machine."""
    if (backend := config.kwargs.get("sim_backend")) == "auto":
        raise InputError("Give env.kwargs.sim_backend as physx_cpu or physx_cuda, or remove it.")
    has_gpu = sys.modules["torch"].cuda.is_available()
    return str(backend or ("physx_cuda" if has_gpu else "physx_cpu"))


def default_settings(task: Task, config: EnvConfig) -> dict[str, Any]:
    """Returns the settings that replace a preset's on this task. They record the physics."""
    backend = _sim_backend(config)
    settings: dict[str, Any] = {"env.action_repeat": 1, "env.kwargs.sim_backend": backend}
    return settings | ({} if "cpu" in backend else {"actor.count": 1, "actor.envs": _GPU_ENVS})


def env_maker(task: Task, config: EnvConfig) -> Callable[..., VectorEnv]:
    import_module_of(task)
    require_known_id(task, task_ids())
    config.refuse_kwargs({"max_episode_steps": "Give env.max_episode_frames instead."})
    if config.action_repeat > 1:
        raise InputError(
            f"ManiSkill repeats no actions, so {task} cannot take env.action_repeat="
            f"{config.action_repeat}. Remove that, or lower env.kwargs.sim_config.control_freq."
        )
    backend = _sim_backend(config)
    make = partial(
        ManiSkillTask,
        task.id,
        config.cameras,
        sim_backend=backend,
        render_backend="gpu" if sys.modules["torch"].cuda.is_available() else "cpu",
        obs_mode="state" if config.pixels is False else "rgb",
        max_episode_steps=config.max_episode_frames,
    )
    # The CPU's physics has one environment, so its maker takes no `num_envs`.
    return (lambda **arguments: make(1, **arguments)) if "cpu" in backend else make


def _make_without_questions(name: str, **arguments: Any) -> gymnasium.Env:
    """ManiSkill asks on the terminal before it downloads assets, and a worker has no terminal."""
    terminal, sys.stdin = sys.stdin, io.StringIO()
    try:
        return gymnasium.make(name, **arguments)
    except EOFError:
        raise InputError(
            f"maniskill:{name} needs assets that are not downloaded. Run: python -m "
            f"mani_skill.utils.download_asset {name}"
        ) from None
    except RuntimeError as error:
        if "vk::" not in str(error) and "render" not in str(error).lower():
            raise
        raise InputError(
            f"maniskill:{name} needs a Vulkan device, even to give states ({error}). Without a "
            "GPU, install conda-forge's mesa-lavapipe, set VK_ICD_FILENAMES to its "
            "share/vulkan/icd.d/lvp_icd.x86_64.json, and leave MUJOCO_GL unset."
        ) from None
    finally:
        sys.stdin = terminal


def _fields(observations: Any, shown: Sequence[str]) -> Any:
    """Returns the images that are `shown`, or else all, and as `state` the numbers that the task
    gives beside them. It leaves out the cameras' matrices."""
    if not isinstance(observations, Mapping) or "sensor_data" not in observations:
        return observations
    cameras = observations["sensor_data"]
    numbers = {key: value for key, value in observations.items() if not key.startswith("sensor_")}
    images = {f"{name}.{kind}": cameras[name][kind] for name in cameras for kind in cameras[name]}
    if unknown := [name for name in shown if name not in images]:
        raise InputError(f"There is no image {unknown[0]!r}. This task has {', '.join(images)}.")
    state = flatten_state_dict(numbers, use_torch=True)
    return {name: images[name] for name in shown or images} | {"state": state}


class ManiSkillTask(VectorWrapper):
    """Plays each episode to its time limit, unless `ignore_terminations` is false.

    A task's rewards are positive, so an agent whose episode ended at success would learn to put
    success off.
    """

    def __init__(
        self,
        name: str,
        images: Sequence[str],
        num_envs: int,
        ignore_terminations: bool = True,
        **arguments: Any,
    ) -> None:
        # Without this setting, resets draw from torch's global generator. With it, they draw from
        # the first environment's seed, which is new only when all environments reset together.
        arguments.setdefault("enhanced_determinism", ignore_terminations or num_envs == 1)
        env = _make_without_questions(name, num_envs=num_envs, **arguments)
        super().__init__(ManiSkillVectorEnv(env, ignore_terminations=ignore_terminations))
        self.metadata = self.metadata | {"render_fps": env.get_wrapper_attr("control_freq")}
        self._fields = partial(_fields, shown=images)
        example = to_numpy(self._fields(env.get_wrapper_attr("get_obs")()))
        self.single_observation_space: spaces.Space = convert_observation_to_space(
            example, unbatched=True
        )

    @property
    def render_mode(self) -> str:  # type: ignore[override]
        return "rgb_array"

    def render(self) -> Any:
        return self.env.unwrapped.render_rgb_array()

    def reset(self, *, seed: Any = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        # Objects' shapes are drawn when the scene is built, which a seed alone does not do again.
        observations, info = self.env.reset(seed=seed, options={"reconfigure": seed is not None})
        return self._fields(observations), info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "final_observation" in info:
            info["final_observation"] = self._fields(info["final_observation"])
        return self._fields(observations), rewards, terminated, truncated, info
