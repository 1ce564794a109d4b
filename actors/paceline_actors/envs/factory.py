"""Builds environments from a task name."""

from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

from paceline_actors.config import EnvConfig
from paceline_actors.envs.groups import EnvList
from paceline_actors.envs.multi_task import MultiTask
from paceline_actors.envs.simulator import Simulator
from paceline_actors.envs.task_env import TaskEnv
from paceline_actors.gl import prepare_gl
from paceline_actors.tasks import SUITES, Task
from paceline_base.errors import InputError
from paceline_base.extras import require_extra


def _make_simulator(task: Task, config: EnvConfig, seed: int | None) -> Simulator:
    if not task.has_simulator:
        raise InputError(
            f"{task} has no simulator. Learn from its data with `paceline imitate` or `offline`."
        )
    if suite := SUITES.get(task.real_suite):
        require_extra(suite.package, task.real_suite, str(task))
    if task.uses_mujoco:
        prepare_gl()
    if task.members:
        return MultiTask(task, lambda member: _make_simulator(member, config, seed))
    if task.suite in SUITES:
        return resolve_name(SUITES[task.suite].simulator)(task.name, config)
    if task.suite == "simulated":
        from paceline_actors.envs.simulated import Recorded

        real = Task(task.real_suite, task.name)
        return Recorded(real, config, lambda: make_env(real, config, seed=0))
    from paceline_actors.envs.user_gym import UserGym

    return UserGym(task, config, seed or 0)


def make_env(task: Task, config: EnvConfig, seed: int | None = None) -> TaskEnv:
    return TaskEnv(_make_simulator(task, config, seed), config, seed)


def make_list(task: Task, config: EnvConfig, seeds: Sequence[int]) -> EnvList:
    return EnvList([make_env(task, config, seed) for seed in seeds])


def make_group(task: Task, config: EnvConfig, seeds: Sequence[int]) -> Any:
    """ALE's native vector environment where it gives the same transitions, else a list."""
    if task.suite == "atari" and len(seeds) > 1 and not task.members:
        from paceline_actors.envs import atari_native

        if atari_native.is_reproduced(config):
            return atari_native.NativeAtari(task.name, config, seeds)
    return make_list(task, config, seeds)
