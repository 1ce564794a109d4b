"""Builds environments from a task name."""

import secrets
from collections.abc import Callable, Sequence
from pkgutil import resolve_name

from paceline_actors.config import EnvConfig
from paceline_actors.envs.env_list import EnvList
from paceline_actors.envs.gym_list import GymList
from paceline_actors.envs.gym_source import GymSource
from paceline_actors.envs.multi_task import MultiTask
from paceline_actors.envs.simulator import Simulator
from paceline_actors.envs.simulator_list import SimulatorList
from paceline_actors.envs.task_env import TaskEnv
from paceline_actors.envs.user_gym import UserGym
from paceline_actors.envs.vector_task import VectorTask
from paceline_actors.gl import prepare_gl
from paceline_actors.tasks import SUITES, Task
from paceline_base.errors import InputError
from paceline_base.extras import require_extra


def _make_simulator(task: Task, config: EnvConfig) -> Simulator:
    if not task.has_simulator:
        raise InputError(
            f"{task} has no simulator. Learn from its data with `paceline imitate` or `offline`."
        )
    if suite := SUITES.get(task.real_suite):
        require_extra(suite.package, task.real_suite, str(task))
    if task.uses_mujoco:
        prepare_gl()
    if task.members:
        return MultiTask(task, lambda member: _make_simulator(member, config))
    if task.suite in SUITES:
        return resolve_name(SUITES[task.suite].simulator)(task.name, config)
    from paceline_actors.envs.simulated import Recorded

    real = Task(task.real_suite, task.name)
    return Recorded(real, config, lambda: make_env(real, config, seed=0))


def make_env(task: Task, config: EnvConfig, seed: int | None = None) -> TaskEnv:
    envs = make_list(task, config, [seed])
    if (count := len(envs)) > 1:
        envs.close()
        raise InputError(
            f"{task} makes {count} environments at once, which can be trained on and scored, and "
            "this needs a single one. Let its function take `num_envs`."
        )
    return TaskEnv(envs, seed)


def make_list(
    task: Task,
    config: EnvConfig,
    seeds: Sequence[int | None],
    on_made: Callable[[], None] = lambda: None,
    is_trial: bool = False,
) -> EnvList | VectorTask:
    """Returns an environment for each seed, as a batch. `on_made` follows each that is made.

    A vector environment whose maker takes no `num_envs` has as many as it likes.
    """
    if not task.is_gymnasium:
        simulators = []
        for _ in seeds:
            simulators.append(_make_simulator(task, config))
            on_made()
        return EnvList(SimulatorList(simulators), config, seeds)
    if (source := GymSource(task, config, seeds[0] or 0, len(seeds))).is_vector:
        # Only a trial shows that the preset must leave some settings out.
        if task.suite == "gym" and not is_trial:
            config.require_fit_for_vector(str(task))
        return VectorTask(source, secrets.randbits(31) if seeds[0] is None else seeds[0])
    envs = [UserGym(source)]
    for seed in seeds[1:]:
        on_made()
        envs.append(UserGym(GymSource(task, config, seed or 0)))
    return EnvList(GymList(envs, seeds[0] or 0), config, seeds)
