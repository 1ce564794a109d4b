"""`pretrain`, `imitate` and `offline`: runs like `train`'s, whose batches come from datasets."""

from typing import Any

from paceline.runs.launching import Run
from paceline.runs.training import train
from paceline_base.arguments import Paths, Tasks, as_texts


def _learn(workflow: str, data: Paths, task: Tasks, options: dict[str, Any]) -> Run:
    named = {"data.paths": as_texts(data), "data.tasks": as_texts(task)}
    given: dict[str, Any] = {key: value for key, value in named.items() if value}
    given |= options | {"workflow": workflow}
    return train(**given)


def pretrain(
    data: Paths, *, objective: str | None = None, task: Tasks = None, **options: Any
) -> Run:
    """Train an encoder alone, as `paceline pretrain` does. `options` are as in `train`."""
    return _learn("pretrain", data, task, ({"aux.name": objective} if objective else {}) | options)


def imitate(data: Paths, *, demos: int | None = None, task: Tasks = None, **options: Any) -> Run:
    """Clone the first `demos` episodes of one task, as `paceline imitate` does."""
    return _learn("imitate", data, task, ({} if demos is None else {"data.demos": demos}) | options)


def offline(data: Paths, *, task: Tasks = None, **options: Any) -> Run:
    """Learn a policy from one task's data, as `paceline offline` does."""
    return _learn("offline", data, task, options)
