"""Formats that hold a simulator's replay, whose frames are already those that an agent saw."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from paceline.data.formats.files import blaming, files_in
from paceline.data.formats.reader import NO_PART, Imported, ImportRequest, Reader
from paceline.data.writing import env_of, simulated_task_info
from paceline.settings.reading import flatten
from paceline_base.errors import InputError
from paceline_replay.columns import TERMINAL
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.spec import EnvSpec


class ReplayDump(Reader):
    """A reader whose files need a simulator's task, and whose frames are stored as they are."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.files = files_in(path)

    def read(self, request: ImportRequest) -> Imported:
        if request.like or not (request.task and request.task.has_simulator):
            raise InputError(
                f"{self.path} is {self.name}, which needs a simulator's --task, and no --like."
            )
        task, known = str(request.task), flatten({"env": self.env_settings()}, self.name)
        env = env_of("data import", task, request.preset, known, request.env_settings)
        info = simulated_task_info(task, env, returns_clipped=True)
        left_out = dict.fromkeys(sorted(self.unused_arrays()), NO_PART)
        return Imported(task, info, self.episodes(info.spec), left_out)

    @abstractmethod
    def env_settings(self) -> dict[str, Any]:
        """Returns what the files say of the environment that made them."""

    @abstractmethod
    def unused_arrays(self) -> Iterable[str]:
        """Names the arrays in the files that no episode takes."""

    @abstractmethod
    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]: ...


def npz_names(path: Path) -> set[str]:
    with blaming(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        return set(arrays)


def not_images(path: Path, observations: Any) -> InputError:
    return InputError(
        f"Cannot import {path}: its observations are {observations.dtype} {observations.shape}, "
        "and Paceline learns from uint8 images. Use a version of the data that has pixels."
    )


def frame_settings(channels: int, height: int, width: int) -> dict[str, Any]:
    if channels not in (1, 3) or height != width:
        raise ValueError(f"its observations, {(channels, height, width)}, are not square images")
    return {"size": height, "grayscale": channels == 1}


def from_padded_rows(
    spec: EnvSpec,
    pixels: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    discounts: np.ndarray,
    flags: np.ndarray | int = 0,
    complete: bool = True,
) -> StoredEpisode:
    """Row t holds what led to frame t, and row 0 a dummy step. A discount of zero is terminal."""
    if not len(pixels) == len(actions) == len(rewards) == discounts.size:
        raise ValueError("its arrays differ in length")
    if np.any(actions[0]) or np.any(rewards[0]):
        raise ValueError("its first row is not the dummy step, so it has some other alignment")
    flags = flags | np.where(discounts.ravel() == 0, TERMINAL, 0)
    return StoredEpisode.encode(
        spec, pixels, actions[1:], rewards[1:], flags[1:], complete=complete
    )
