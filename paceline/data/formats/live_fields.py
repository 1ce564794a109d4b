"""Asks a live environment which recorded arrays make up each of its fields.

A task's fields do not say that a vector is a one-hot code or several arrays joined, nor what a
lone field was called. Finding out takes another process, so it is asked only when in doubt.
"""

import os
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from paceline_actors.config import EnvConfig
from paceline_actors.envs.gym_observations import leaves
from paceline_actors.tasks import DMC_TASKS, parse_task
from paceline_services.system.child_calls import call_in_new_process


class LiveField(NamedTuple):
    parts: list[str]  # The names of its arrays, in the order in which they are joined.
    counts: list[int] | None = None  # Of the values of each number, if it is one-hot.
    starts: list[int] | None = None

    def encoded(self, row: np.ndarray) -> np.ndarray:
        """Returns a recorded row as the environment would show it."""
        if self.counts is None or row.size != len(self.counts):
            return row
        space = spaces.MultiDiscrete(self.counts, start=self.starts)
        if not space.contains(whole := row.astype(space.dtype)) or (whole != row).any():
            raise ValueError(f"its {self.parts[0]} is {row}, which is not in {space}")
        return np.asarray(spaces.flatten(space, whole))


def live_fields(task: str, env: dict[str, Any]) -> dict[str, LiveField]:
    """Returns the fields that need explaining by their names, or a lone field under any name."""
    if parse_task(task).suite not in ("gym", "dmc"):
        return {}
    found = call_in_new_process(f"The environment {task}", f"{__name__}:answer", task, env)
    return {name: LiveField(*described) for name, described in found.items()}


def answer(name: str, env: dict[str, Any]) -> dict[str, LiveField]:
    task, config = parse_task(name), EnvConfig(**env)
    if task.suite == "dmc":
        if config.pixels is not False or task.name not in DMC_TASKS:
            return {}
        os.environ["MUJOCO_GL"] = "disable"
        from dm_control import suite

        specs = suite.load(*DMC_TASKS[task.name]).observation_spec()
        return {"state": LiveField([key for key in specs if 0 not in specs[key].shape])}
    from paceline_actors.envs.factory import make_env

    simulator: Any = make_env(task, config).simulator
    fields = {}
    for leaf in leaves(simulator.env.observation_space):
        space, code = leaf.space, []
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            code = [np.ravel(counts).tolist(), np.ravel(space.start).tolist()]
        if config.pixels is not False or not leaf.image_shape:
            fields[leaf.name] = LiveField([leaf.name], *code)
    simulator.close()
    return fields
