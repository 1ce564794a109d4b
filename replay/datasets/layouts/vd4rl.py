"""V-D4RL: HDF5 files of many episodes, and DreamerV2's `.npz` of one. Frames are not stacked."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from replay.datasets.episode import StoredEpisode
from replay.datasets.layouts.base import Layout, blaming, frame_settings, from_padded_rows
from replay.spec import EnvSpec

_FIRST, _LAST = 0, 2  # Of `step_type`.
_COLUMNS = ("observation", "action", "reward", "discount")


class Vd4rlHdf5(Layout):
    name = "V-D4RL HDF5"

    def env_settings(self) -> dict[str, Any]:
        with blaming(self.files[0]), h5py.File(self.files[0]) as file:
            if file["observation"].ndim != 4:
                raise ValueError("its observations are not images")
            return frame_settings(*file["observation"].shape[1:])

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        """The authors' splitter may cut an episode between two files."""
        pieces: list[list[np.ndarray]] = []
        for path in self.files:
            # A cache that holds a whole row of compressed blocks, which span many episodes.
            with blaming(path), h5py.File(path, rdcc_nbytes=2**29, rdcc_nslots=100_003) as file:
                kinds, columns = file["step_type"][:].ravel(), [file[name] for name in _COLUMNS]
                if any(len(column) != len(kinds) for column in columns):
                    raise ValueError("its arrays differ in length")
                start = 0
                for end in sorted({*(np.flatnonzero(kinds == _LAST) + 1), len(kinds)} - {0}):
                    firsts = np.flatnonzero(kinds[start:end] == _FIRST).tolist()
                    if firsts != ([] if pieces else [0]):
                        raise ValueError(f"near row {start}, an episode lacks its start or its end")
                    pieces.append([column[start:end] for column in columns])
                    start = end
                    if kinds[end - 1] == _LAST:
                        yield from_padded_rows(
                            spec, *map(np.concatenate, zip(*pieces, strict=True))
                        )
                        pieces = []
        if pieces:
            with blaming(self.files[-1]):
                raise ValueError("it ends in the middle of an episode")


class Vd4rlNpz(Layout):
    name = "V-D4RL npz"

    def env_settings(self) -> dict[str, Any]:
        with blaming(self.files[0]), np.load(self.files[0]) as file:
            _, height, width, channels = file["image"].shape
            return frame_settings(channels, height, width)

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        for path in self.files:
            with blaming(path), np.load(path) as file:
                pixels = file["image"].transpose(0, 3, 1, 2)
                discounts = file["is_terminal"] == 0 if "is_terminal" in file else file["discount"]
                episode = from_padded_rows(spec, pixels, file["action"], file["reward"], discounts)
            yield episode
