"""What the importer needs of a layout."""

import re
import zipfile
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.chunk import TERMINAL
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.spec import EnvSpec

_NOTES = (".md", ".txt", ".json", ".jsonl", ".yaml", ".yml", ".csv", ".log")


def _is_data(path: Path) -> bool:
    is_note = path.suffix in _NOTES or path.name in ("README", "LICENSE")
    return path.is_file() and not is_note and not path.name.startswith(".")


def natural_order(name: Path | str) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(name))]


def files_in(path: Path) -> list[Path]:
    """The file itself, or all in the folder that are not notes."""
    return sorted(filter(_is_data, path.rglob("*")), key=natural_order) if path.is_dir() else [path]


class Layout(ABC):
    name: ClassVar[str]

    def __init__(self, files: list[Path]) -> None:
        self.files = files

    @abstractmethod
    def env_settings(self) -> dict[str, Any]:
        """What the files say of the environment that made them."""

    @abstractmethod
    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]: ...


@contextmanager
def blaming(path: Path | str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, EOFError, OSError, zipfile.BadZipFile, zlib.error) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"Cannot import {path}: {problem}. Check --task; if that is right, the file is "
            "truncated or does not belong. Replace it, or move it away."
        ) from None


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
