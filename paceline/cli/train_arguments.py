"""Checks the arguments of a `paceline train` that will run on another machine."""

import importlib.util
import re
from contextlib import suppress

import typer

from paceline.cli.run_options import arguments_and_settings, task_and_overrides
from paceline.cli.runs import train
from paceline.settings.resolve import Layer, UserSettings
from paceline_base.errors import InputError


def check_train_arguments(words: list[str], has_gpu: bool) -> None:
    """Raises what `train` would there. What lies only on that machine cannot be checked here."""
    (app := typer.Typer(add_completion=False)).command()(train)
    flags = typer.main.get_command(app).make_context("paceline train", list(words)).params
    task, overrides = task_and_overrides(flags.pop("arguments"))
    arguments, settings = arguments_and_settings(overrides, flags | {"task": task}, {})
    classes = f"{settings.get('agent.name')},{settings.get('aux.name')}"
    packages = re.findall(r"(\w+)[\w.]*:", classes)
    if arguments["config"] or not all(map(importlib.util.find_spec, packages)):
        return
    machine = {"preset": "paper", "learner.device": "cuda"} if has_gpu else {}
    request = UserSettings(Layer(None, machine), Layer(None, settings))
    if request.task.is_gymnasium:  # Its actions may be of either kind.
        with suppress(InputError):
            request.resolve(discrete=True)
            return
    request.resolve(request.task.is_atari)
