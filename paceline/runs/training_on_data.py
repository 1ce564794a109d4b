"""`pretrain`, `imitate` and `offline`: runs like `train`'s, whose batches come from datasets."""

from typing import Any

from paceline.runs.run import Run
from paceline.runs.training import train
from paceline_base.arguments import Paths, Tasks, as_texts


def _learn(workflow: str, data: Paths, task: Tasks, options: dict[str, Any]) -> Run:
    named = {"data.paths": as_texts(data), "data.tasks": as_texts(task)}
    given: dict[str, Any] = {key: value for key, value in named.items() if value}
    given |= options | {"workflow": workflow}
    return train(**given)


def pretrain(
    data: Paths, *, objective: str | type | None = None, task: Tasks = None, **options: Any
) -> Run:
    """Trains an encoder alone, as `paceline pretrain` does, and returns the `Run`.

    Args:
        data: A dataset's folder, or several.
        objective: The loss, by its name, as `module:Class`, or as a class.
        task: The tasks of the data to use. By default all are.
        **options: `out`, `preset`, `agent`, `updates` and any other options, as in `train`.
    """
    return _learn("pretrain", data, task, ({"aux.name": objective} if objective else {}) | options)


def imitate(data: Paths, *, demos: int | None = None, task: Tasks = None, **options: Any) -> Run:
    """Learns to imitate one task's demonstrations, as `paceline imitate` does. Returns the `Run`.

    Args:
        data: A dataset's folder, or several.
        demos: How many whole episodes to learn from. By default all episodes are used.
        task: The task to learn, if the data has several.
        **options: `out`, `preset`, `agent`, `updates` and any other options, as in `train`.
    """
    return _learn("imitate", data, task, ({} if demos is None else {"data.demos": demos}) | options)


def offline(data: Paths, *, task: Tasks = None, **options: Any) -> Run:
    """Learns a policy by offline RL, as `paceline offline` does, and returns the `Run`.

    Args:
        data: A dataset's folder, or several.
        task: The task to learn, if the data has several.
        **options: `out`, `preset`, `agent`, `updates` and any other options, as in `train`.
    """
    return _learn("offline", data, task, options)
