"""`make_env`: a task's environment, as policies see it."""

from collections.abc import Callable
from typing import Any

import gymnasium

from paceline.cells.naming import import_path
from paceline.settings.reading import flatten
from paceline.settings.resolve import Layer, UserSettings
from paceline.trained.opening import acting_request, names_a_policy, open_policy
from paceline_actors.envs import factory
from paceline_actors.envs.gym_actions import with_own_actions
from paceline_actors.envs.named_env import NamedObservations
from paceline_actors.tasks import VECTOR_SUITES
from paceline_base.arguments import PathLike
from paceline_services.planning.task_facts import probe_here


def make_env(
    task: PathLike | Callable[..., Any],
    seed: int | None = None,
    *,
    trust: bool = False,
    own_actions: bool = False,
    **env_options: Any,
) -> gymnasium.Env:
    """Returns the Gymnasium environment that actors use under the `paper` preset.

    An image is (frame_stack·C, H, W), with the newest frame last. Several fields make a dictionary.

    Args:
        task: A name such as `"atari:Pong"`, or a function or class as in `train`. Or a policy's
            run, file or `hf://` address, for its own task and `env` settings.
        seed: The seed of the first episode, from which the later ones follow.
        trust: Allows the modules that a policy from elsewhere names.
        own_actions: Takes actions in the task's own range and shape, as an exported policy gives
            them. Otherwise they are a number from 0, or a vector from -1 to 1.
        **env_options: `env` settings, such as `size=48` pixels.
    """
    task = f"gym:{import_path(task)}" if callable(task) else task
    settings = flatten({"env": env_options}, "the options")
    if names_a_policy(task):
        request = acting_request(*open_policy(task, trust=trust), trust, settings)
    else:
        request = UserSettings(Layer(None, {"task": task, "preset": "paper"} | settings))
        if request.task.suite in VECTOR_SUITES:  # Its package has a say in the default settings.
            request.probed(probe_here)
    env = factory.make_env(request.task, request.env_config(), seed)
    named = env if env.env_spec.fields.lone_uint8_image else NamedObservations(env)
    return with_own_actions(named, env.simulator.actions) if own_actions else named
