"""The one interface through which `data import` reads every format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from paceline.settings.reading import Flat
from paceline_actors.tasks import Task
from paceline_base.arguments import PathLike
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.store import TaskInfo

NO_PART = "it is no observation, action, reward or success"


@dataclass(frozen=True)
class ImportRequest:
    """What the user has asked of an import. `paceline.import_data` describes the fields."""

    task: Task | None
    like: PathLike | None
    preset: str
    env_settings: Flat
    checkpoints: list[int]
    rows: int | None
    source_name: str = ""  # It names a `robot:` task for which the user gives no name.


@dataclass(frozen=True)
class Imported:
    """A source's episodes, with the task that they are of."""

    task: str
    info: TaskInfo
    episodes: Iterator[StoredEpisode]  # The files are read as it is consumed.
    left_out: Mapping[str, str]  # Every column, array or camera that is not used, with the reason.
    notes: Mapping[str, Any] = field(default_factory=dict)  # For the dataset's `origin`.


class Reader(ABC):
    """Reads the files of one format. Each part of them is used, or is listed as left out."""

    name: ClassVar[str]
    takes_checkpoints: ClassVar[bool] = False  # Whether `--checkpoints` and `--rows` apply.

    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    def read(self, request: ImportRequest) -> Imported:
        """Works out the task from the files and the request. It raises if they do not fit."""
