"""The readers of formats with named observations, which are fitted to a task as they are read."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from paceline.data.formats.converting import Contents, Converter, describe_robot
from paceline.data.formats.reader import Imported, ImportRequest, Reader
from paceline.data.formats.recordings import RecordedEpisode, whole_rate
from paceline.data.writing import env_of
from paceline.settings.reading import Flat, flatten
from paceline.settings.trust import require_trusted_task
from paceline_actors.config import EnvConfig
from paceline_actors.tasks import Task, parse_task
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_replay.action_range import ActionRange
from paceline_replay.datasets.store import Dataset, TaskInfo
from paceline_services.planning.task_facts import probe_in_child


class Recording(Reader):
    """A reader of cameras, vectors and texts. With no task, the data defines a `robot:` task."""

    steps_per_second: float | None = None
    action_range: ActionRange | None = None  # If the files state one.
    action_columns: tuple[str, ...] = ()  # In order, if several are joined into one action.
    _success_rule: str | None = None

    @abstractmethod
    def episodes(self) -> Iterator[RecordedEpisode]: ...

    def select_task(self, task: Task, env: EnvConfig) -> None:
        """Keeps only the files of this task, in a format that holds several."""

    def succeeded(self, name: str, flags: Any) -> bool:
        """Judges an episode by its success flags, by the rule for a live environment's."""
        rule = self._success_rule or ("last" if name == "is_success" else "any")
        return bool(np.nan_to_num(np.ravel(flags))[-1 if rule == "last" else 0 :].any())

    def read(self, request: ImportRequest) -> Imported:
        task, info = str(request.task) if request.task else None, None
        preset, given = request.preset, request.env_settings
        if request.like:
            task, info = _model_task(request.like, task, given)
        parsed = parse_task(task or f"robot:{slug(request.source_name).strip('-')[:100] or 'data'}")
        name = str(parsed)
        env = EnvConfig(**info.env) if info else env_of("data import", name, preset, {}, given)
        self._success_rule = env.success
        self.select_task(parsed, env)
        contents = Contents.of(self, env)
        if info is None:
            usual = env_of("data import", name, preset, {}, {})
            known = flatten({"env": contents.env_settings(usual.size, parsed)}, self.name)
            env = env_of("data import", name, preset, known, given)
        elif contents.has_actions:
            _require_same_rate(self, name, info)
        if parsed.has_simulator:
            facts = probe_in_child(name, env)
            info, actions = info or TaskInfo(spec=facts.spec, env=env.model_dump()), facts.actions
        else:
            info = info or describe_robot(self, contents, env)
            actions = info.action_range
        converter = Converter(contents, name, info, actions)
        held = {"has_actions": contents.has_actions, "has_rewards": contents.has_rewards}
        return Imported(
            name,
            info.model_copy(update=held | {"columns": {}}),
            converter.episodes(self),
            converter.left_out,
            {"action_columns": self.action_columns},
        )


def _model_task(like: PathLike, task: str | None, given: Flat) -> tuple[str, TaskInfo]:
    dataset = Dataset(like)
    if given:
        raise InputError(f"--like gives every env setting. Drop {next(iter(given))}.")
    if len(names := [name for name in dataset.tasks if task in (None, name)]) != 1:
        raise InputError(f"{dataset.path} has {', '.join(dataset.tasks)}. Name one with --task.")
    require_trusted_task(dataset, names[0], is_named_by_user=task is not None)
    return names[0], dataset.tasks[names[0]]


def _require_same_rate(recording: Recording, task: str, info: TaskInfo) -> None:
    """An action means something else when it lasts longer."""
    own, other = recording.steps_per_second, info.steps_per_second
    if own and other and whole_rate(own) != whole_rate(other):
        raise InputError(
            f"{recording.path} has {own:g} steps a second, and {task} has {other:g}, so they are "
            "not one task. Resample one of them, or drop --like."
        )
