"""V-D4RL: HDF5 files of many episodes, and DreamerV2's `.npz` of one. Frames are not stacked."""

import logging
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from paceline.data.formats.files import blaming
from paceline.data.formats.replay_dumps import (
    ReplayDump,
    frame_settings,
    from_padded_rows,
    not_images,
    npz_names,
)
from paceline_base.errors import InputError
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.spec import EnvSpec

log = logging.getLogger(__name__)
_FIRST, _LAST = 0, 2  # Of `step_type`.
_COLUMNS = ("observation", "action", "reward", "discount")


class _Piece(NamedTuple):
    """The rows of one episode that one file holds."""

    path: Path
    columns: list[np.ndarray]
    starts: bool
    ends: bool


class Vd4rlHdf5(ReplayDump):
    name = "V-D4RL HDF5"

    @staticmethod
    def fits(path: Path) -> bool:
        with blaming(path), h5py.File(path) as file:
            return all(isinstance(file.get(n), h5py.Dataset) for n in (*_COLUMNS, "step_type"))

    def env_settings(self) -> dict[str, Any]:
        with blaming(self.files[0]), h5py.File(self.files[0]) as file:
            if file["observation"].ndim != 4:
                raise not_images(self.files[0], file["observation"])
            return frame_settings(*file["observation"].shape[1:])

    def unused_arrays(self) -> set[str]:
        names = set[str]()
        for path in self.files:
            with blaming(path), h5py.File(path) as file:
                names |= set(file)
        return names - {*_COLUMNS, "step_type"}

    def _pieces(self) -> Iterator[_Piece]:
        for path in self.files:
            # A cache that holds a whole row of compressed blocks, which span many episodes.
            with blaming(path), h5py.File(path, rdcc_nbytes=2**29, rdcc_nslots=100_003) as file:
                kinds, columns = file["step_type"][:].ravel(), [file[name] for name in _COLUMNS]
                if any(len(column) != len(kinds) for column in columns):
                    raise ValueError("its arrays differ in length")
                ends = np.flatnonzero(kinds == _LAST) + 1
                for start, end in pairwise(sorted({0, *ends, len(kinds)})):
                    starts = kinds[start] == _FIRST
                    if (start and not starts) or _FIRST in kinds[start + 1 : end]:
                        raise ValueError(f"near row {start}, an episode lacks its start or its end")
                    rows = [column[start:end] for column in columns]
                    yield _Piece(path, rows, starts, kinds[end - 1] == _LAST)

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        """The authors' splitter may cut an episode between two files, and `medium_replay` stops
        at a round number of rows, in the middle of one."""
        held: list[_Piece] = []
        uncut_rows: list[int] = []
        for piece in self._pieces():
            if piece.starts and held:
                yield from _joined(spec, held)
                held = []
            if not (piece.starts or held):
                raise _gap_before(piece.path)
            held.append(piece)
            if piece.ends:
                rows = sum(len(part.columns[0]) for part in held)
                if len(held) == 1:
                    uncut_rows.append(rows)
                elif len(uncut_rows) > 1 and len(set(uncut_rows)) == 1 and rows != uncut_rows[0]:
                    raise _gap_before(piece.path)  # These are parts of two episodes.
                yield from _joined(spec, held)
                held = []
        if held:
            yield from _joined(spec, held)


def _gap_before(path: Path) -> InputError:
    return InputError(
        f"Cannot import {path}: it begins within an episode whose start is in no file before it. "
        "Fetch the file that is missing."
    )


def _joined(spec: EnvSpec, pieces: list[_Piece]) -> Iterator[StoredEpisode]:
    columns = [
        np.concatenate(parts) for parts in zip(*(piece.columns for piece in pieces), strict=True)
    ]
    yield from _episode(spec, pieces[-1].path, columns, pieces[-1].ends)


def _episode(
    spec: EnvSpec, path: Path, columns: list[np.ndarray], complete: bool
) -> Iterator[StoredEpisode]:
    """Yields the episode, unless it was cut off before its first step."""
    pixels, actions, rewards, discounts = columns
    if not complete:
        log.warning(
            "%s ends in the middle of an episode, which counts as unfinished. `medium_replay` "
            "does so by design; other data may lack a file.",
            path,
        )
    if complete or len(pixels) > 1:
        with blaming(path):
            episode = from_padded_rows(spec, pixels, actions, rewards, discounts, 0, complete)
        yield episode


class Vd4rlNpz(ReplayDump):
    name = "V-D4RL npz"

    def env_settings(self) -> dict[str, Any]:
        with blaming(self.files[0]), np.load(self.files[0]) as file:
            _, height, width, channels = file["image"].shape
            return frame_settings(channels, height, width)

    def unused_arrays(self) -> set[str]:
        names = set().union(*map(npz_names, self.files))
        return names - {"image", "action", "reward", "discount", "is_terminal", "is_last"}

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        for path in self.files:
            with blaming(path), np.load(path) as file:
                pixels = file["image"].transpose(0, 3, 1, 2)
                discounts = file["is_terminal"] == 0 if "is_terminal" in file else file["discount"]
                # The authors' converter writes flags for a whole episode, even if it has a part.
                is_cut = "is_last" in file and len(file["is_last"]) > len(pixels)
                discounts = discounts[: len(pixels)] if is_cut else discounts
                columns = [pixels, file["action"], file["reward"], discounts]
            yield from _episode(spec, path, columns, complete=not is_cut)
