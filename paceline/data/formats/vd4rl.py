"""V-D4RL's HDF5 files, which hold many episodes. Frames are not stacked."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from paceline.data.formats.files import blaming
from paceline.data.formats.padded_rows import Arrays, PaddedRows
from paceline_base.errors import InputError
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.spec import EnvSpec

_FIRST, _LAST = 0, 2  # Of `step_type`.
_STEP_COLUMNS = ("action", "reward", "discount")


class _Piece(NamedTuple):
    """The rows of one episode that one file holds."""

    path: Path
    columns: Arrays
    starts: bool
    ends: bool


class Vd4rlHdf5(PaddedRows):
    name = "V-D4RL HDF5"

    @staticmethod
    def fits(path: Path) -> bool:
        with blaming(path), h5py.File(path) as file:
            needed = ("observation", "step_type", *_STEP_COLUMNS)
            return all(isinstance(file.get(name), h5py.Dataset) for name in needed)

    def names_in(self, path: Path) -> set[str]:
        with blaming(path), h5py.File(path) as file:
            return set(file)

    def first_rows(self, names: set[str]) -> Arrays:
        with h5py.File(self.files[0]) as file:
            return {name: file[name][:1] for name in names if getattr(file[name], "size", 0) > 1}

    def _pieces(self, names: list[str]) -> Iterator[_Piece]:
        for path in self.files:
            # A cache that holds a whole row of compressed blocks, which span many episodes.
            with blaming(path), h5py.File(path, rdcc_nbytes=2**29, rdcc_nslots=100_003) as file:
                kinds, columns = file["step_type"][:].ravel(), {name: file[name] for name in names}
                if any(len(column) != len(kinds) for column in columns.values()):
                    raise ValueError("its arrays differ in length")
                ends = np.flatnonzero(kinds == _LAST) + 1
                for start, end in pairwise(sorted({0, *ends, len(kinds)})):
                    starts = kinds[start] == _FIRST
                    if (start and not starts) or _FIRST in kinds[start + 1 : end]:
                        raise ValueError(f"near row {start}, an episode lacks its start or its end")
                    rows = {name: column[start:end] for name, column in columns.items()}
                    yield _Piece(path, rows, starts, kinds[end - 1] == _LAST)

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        """The authors' splitter may cut an episode between two files, and `medium_replay` stops
        at a round number of rows, in the middle of one."""
        held: list[_Piece] = []
        uncut_rows: list[int] = []
        for piece in self._pieces([*self.converter(spec).used, *_STEP_COLUMNS]):
            if piece.starts and held:
                yield from self._joined(spec, held)
                held = []
            if not (piece.starts or held):
                raise _gap_before(piece.path)
            held.append(piece)
            if piece.ends:
                rows = sum(len(part.columns["action"]) for part in held)
                if len(held) == 1:
                    uncut_rows.append(rows)
                elif len(uncut_rows) > 1 and len(set(uncut_rows)) == 1 and rows != uncut_rows[0]:
                    raise _gap_before(piece.path)  # These are parts of two episodes.
                yield from self._joined(spec, held)
                held = []
        if held:
            yield from self._joined(spec, held)

    def _joined(self, spec: EnvSpec, pieces: list[_Piece]) -> Iterator[StoredEpisode]:
        last = pieces[-1]
        arrays = {name: np.concatenate([p.columns[name] for p in pieces]) for name in last.columns}
        return self.unless_empty(spec, last.path, arrays, last.ends)


def _gap_before(path: Path) -> InputError:
    return InputError(
        f"Cannot import {path}: it begins within an episode whose start is in no file before it. "
        "Fetch the file that is missing."
    )
