"""`make_env`: a task's environment, as policies see it."""

from collections.abc import Callable
from typing import Any

import gymnasium

from paceline.settings.reading import flatten
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.envs import factory
from paceline_actors.envs.named_env import NamedObservations
from paceline_base.registry import import_path


def make_env(
    task: str | Callable[..., Any], seed: int | None = None, **env_options: Any
) -> gymnasium.Env:
    """Returns the Gymnasium environment that actors use under the `paper` preset.

    An image is (frame_stack·C, H, W), with the newest frame last. Several fields make a dictionary.

    Args:
        task: A name such as `"atari:Pong"`, or a function or class as in `train`.
        seed: The seed of the first episode, from which the later ones follow.
        **env_options: `env` settings, such as `size=48` pixels.
    """
    task = f"gym:{import_path(task)}" if callable(task) else task
    settings = flatten({"task": task, "preset": "paper", "env": env_options}, "the options")
    request = UserSettings(Layer(None, settings))
    env = factory.make_env(request.task, request.env_config(), seed)
    return env if env.env_spec.fields.lone_uint8_image else NamedObservations(env)
