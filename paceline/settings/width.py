"""Fits a preset's settings to actors that step many environments at once."""

from collections.abc import Mapping, Set
from typing import Any

from paceline_base.errors import InputError
from paceline_base.names import counted
from paceline_services.planning.config import RunConfig
from paceline_services.planning.schedule import learner_plan

_FEWEST_WIDE_ENVS = 64  # Presets were made for fewer.
_ENVS_ON_A_GPU = 256  # A GPU takes about as long to step these as to step one.
_WINDOWS_HELD = 4  # Of each environment, on each shard.
_FEWEST_STEPS_BETWEEN_MARKS = 25  # Of each environment.


def vector_defaults(
    preset: Mapping[str, Any], fixed_envs: int | None, is_on_gpu: bool
) -> dict[str, Any]:
    """Returns what replaces a preset's settings on a vector environment. `fixed_envs` is its width,
    if it cannot be given one."""
    defaults: dict[str, Any] = {"env.action_repeat": 1, "env.max_episode_frames": None}
    if is_on_gpu:
        envs = max(preset.get("actor.envs", 1), _ENVS_ON_A_GPU)
        defaults |= {"actor.count": 1, "actor.envs": envs}
    return defaults | ({"actor.envs": fixed_envs, "eval.envs": fixed_envs} if fixed_envs else {})


def fitted_to_width(config: RunConfig, given: Set[str], fixed_envs: int | None) -> RunConfig:
    """Raises the warm-up, the capacity and the distance between marks as far as the number of
    environments needs. It leaves the keys that the user has `given`."""
    if config.from_data:
        return config
    for key, envs in (("actor.envs", config.actor.envs), ("eval.envs", config.eval.envs)):
        if fixed_envs not in (None, envs):
            is_own = config.task.startswith("gym:")
            other = "let its function take `num_envs`" if is_own else "simulate on a GPU"
            raise InputError(
                f"{config.task} makes {counted(fixed_envs or 0, 'environment')} at once, so it "
                f"cannot take {key}={envs}. Remove that, or {other}."
            )
    if config.actor.first_envs < _FEWEST_WIDE_ENVS:
        return config
    plan, streams = learner_plan(config), config.actor.first_count * config.actor.first_envs
    window_steps = plan.held_steps + config.env.frame_stack
    least = {
        "replay.warmup_steps": streams * plan.horizon_steps,
        "replay.capacity": _WINDOWS_HELD * config.replay.shards * streams * window_steps,
        "eval.every_frames": _FEWEST_STEPS_BETWEEN_MARKS * streams * config.env.action_repeat,
    }
    for key in least.keys() - given:
        name, field = key.split(".")
        if getattr(section := getattr(config, name), field) < least[key]:
            config = config.model_copy(
                update={name: section.model_copy(update={field: least[key]})}
            )
    return config
