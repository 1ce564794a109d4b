"""Formats that hold a simulator's replay, whose observations are those that an agent saw."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from paceline.data.formats.files import files_in
from paceline.data.formats.reader import Imported, ImportRequest, Reader
from paceline.data.writing import env_of, task_info
from paceline.settings.reading import flatten
from paceline_base.errors import InputError
from paceline_replay.action_range import ActionRange
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.store import TaskInfo
from paceline_replay.spec import EnvSpec
from paceline_services.planning.task_facts import probe_in_child

_NOT_OBSERVED = "it is no action or reward, and the task does not observe it"


class ReplayDump(Reader):
    """A reader whose files need a simulator's task."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.files = files_in(path)

    def read(self, request: ImportRequest) -> Imported:
        if request.like or not (request.task and request.task.has_simulator):
            raise InputError(
                f"{self.path} is {self.name}, which needs a simulator's --task, and no --like."
            )
        known = self.env_settings() or ({"pixels": False} if request.task.uses_mujoco else {})
        task, known = str(request.task), flatten({"env": known}, self.name)
        env = env_of("data import", task, request.preset, known, request.env_settings)
        facts = probe_in_child(task, env)
        info = task_info(task, env, facts.spec, returns_clipped=True)
        self.fit_to(task, info, facts.actions)
        left_out = dict.fromkeys(sorted(self.unused_arrays()), _NOT_OBSERVED)
        return Imported(task, info, self.episodes(info.spec), left_out)

    def fit_to(self, task: str, info: TaskInfo, actions: ActionRange | None) -> None:
        """Learns of the task, in a format whose arrays depend on it."""

    @abstractmethod
    def env_settings(self) -> dict[str, Any]:
        """Returns what the files say of the environment's images, or nothing if they have none."""

    @abstractmethod
    def unused_arrays(self) -> Iterable[str]:
        """Names the arrays in the files that no episode takes."""

    @abstractmethod
    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]: ...


def frame_settings(channels: int, height: int, width: int) -> dict[str, Any]:
    return {"size": max(min(height, width), 8), "grayscale": channels == 1}
