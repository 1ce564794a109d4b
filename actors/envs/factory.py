"""Builds environments from a task name."""

import importlib.util
from collections.abc import Sequence

from actors.config import EnvConfig
from actors.envs.groups import EnvGroup, EnvList
from actors.envs.simulator import Simulator
from actors.envs.task_env import TaskEnv
from actors.gl import prepare_gl
from actors.tasks import SUITE_PACKAGES, Task
from paceline_base.errors import InputError


def _make_simulator(task: Task, config: EnvConfig, seed: int | None) -> Simulator:
    package = SUITE_PACKAGES.get(extra := task.real_suite)
    if package and importlib.util.find_spec(package) is None:
        raise InputError(
            f"{task} needs the package {package}. "
            f"In Paceline's checkout, run: pip install '.[{extra}]'"
        )
    if task.uses_mujoco:
        prepare_gl()
    if task.suite == "dmc":
        from actors.envs.dmc import DeepMindControl

        return DeepMindControl(task.name, config)
    if task.suite == "metaworld":
        from actors.envs.meta_world import MetaWorld

        return MetaWorld(task.name, config)
    if task.suite == "atari":
        from actors.envs.atari import Atari

        return Atari(task.name, config)
    if task.suite == "simulated":
        from actors.envs.simulated import Recorded

        real = Task(task.real_suite, task.name)
        return Recorded(real, config, lambda: make_env(real, config, seed=0))
    from actors.envs.user_gym import UserGym

    return UserGym(task, config, seed or 0)


def make_env(task: Task, config: EnvConfig, seed: int | None = None) -> TaskEnv:
    return TaskEnv(_make_simulator(task, config, seed), config, seed)


def make_list(task: Task, config: EnvConfig, seeds: Sequence[int]) -> EnvList:
    return EnvList([make_env(task, config, seed) for seed in seeds])


def make_group(task: Task, config: EnvConfig, seeds: Sequence[int]) -> EnvGroup:
    """ALE's native vector environment where it gives the same transitions, else a list."""
    if task.suite == "atari" and len(seeds) > 1:
        from actors.envs import atari_native

        if atari_native.is_reproduced(config):
            return atari_native.NativeAtari(task.name, config, seeds)
    return make_list(task, config, seeds)
