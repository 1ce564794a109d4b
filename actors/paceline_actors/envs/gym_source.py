"""Makes a user's Gymnasium environment, single or vector, and calls into it."""

import copy
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import gymnasium
from gymnasium.vector import VectorEnv

from paceline_actors.config import EnvConfig
from paceline_actors.envs.gl_on_demand import GlOnDemand
from paceline_actors.envs.global_random import GlobalRandom
from paceline_actors.envs.gym_registry import env_maker
from paceline_actors.envs.step_checks import StepChecks
from paceline_actors.tasks import VECTOR_SUITES, Task, load_vector_suite
from paceline_base.errors import EnvError, InputError


def _takes_num_envs(make: Callable[..., Any]) -> bool:
    try:
        return "num_envs" in inspect.signature(make).parameters
    except ValueError:  # A compiled class may have no signature.
        return False


class GymSource:
    """Holds one environment of a Gymnasium task, with the global random streams that are its own.

    Attributes:
        env: The environment. A vector environment has `envs` rows, if its maker takes `num_envs`.
    """

    def __init__(self, task: Task, config: EnvConfig, seed: int = 0, envs: int = 1) -> None:
        self.task, self.config, self.checks = task, config, StepChecks(task)
        self.refusal = self.checks.refusal
        self.random, self.gl = GlobalRandom(seed), GlOnDemand()
        is_of_suite = task.suite in VECTOR_SUITES
        # ManiSkill imports MuJoCo without rendering by it, and OpenGL can spoil its Vulkan driver.
        with nullcontext() if is_of_suite else self.gl.watching():
            with GlobalRandom(0).installed():  # A module is imported once, for all of its users.
                self._make = (
                    load_vector_suite(task.suite).env_maker(task, config)
                    if is_of_suite
                    else env_maker(task, config.vectorised)
                )
            self.takes_num_envs = _takes_num_envs(self._make)
            self._options = {"num_envs": envs} if self.takes_num_envs else {}
            self.env: Any = self.make()

    @property
    def is_vector(self) -> bool:
        return isinstance(self.env, VectorEnv)

    def make(self, **options: Any) -> Any:
        # An environment may change its arguments.
        options = self._options | options | copy.deepcopy(self.config.kwargs)
        env = self.call("its constructor", self._make, **options)
        if not isinstance(env, VectorEnv if self.config.vectorised else gymnasium.Env | VectorEnv):
            wanted = "VectorEnv" if self.config.vectorised else "gymnasium.Env or VectorEnv"
            raise InputError(f"{self.task} made {type(env).__name__}, which is no {wanted}.")
        if isinstance(env, VectorEnv) and env.num_envs != options.get("num_envs", env.num_envs):
            raise InputError(
                f"{self.task} was given num_envs={options['num_envs']}, and made {env.num_envs} "
                "environments. Make as many as it is asked for."
            )
        return env

    def call(self, what: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Calls into the environment, with its own global generators."""
        with self.blamed(what), self.random.installed():
            return function(*args, **kwargs)

    @contextmanager
    def blamed(self, what: str) -> Iterator[None]:
        """Reports what the block raises as the environment's fault, in `what`."""
        try:
            yield
        except (EnvError, InputError):
            raise
        except (gymnasium.error.DependencyNotInstalled, ModuleNotFoundError) as error:
            raise InputError(f"{self.task} needs a package that is missing: {error}") from error
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}\n{self.gl.problem}".rstrip()
            raise EnvError(f"The environment {self.task} raised in {what}: {cause}") from error

    def results(self, result: Any, length: int) -> tuple[Any, ...]:
        """Returns what `reset` or `step` gave, if it is a tuple of this length."""
        if not isinstance(result, tuple) or len(result) != length:
            raise self.refusal(f"something other than Gymnasium's tuple of {length}")
        return result
