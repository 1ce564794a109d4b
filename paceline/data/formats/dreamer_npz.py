"""Dreamer's `.npz`, which V-D4RL has too: one episode, with an array for each part it observes."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from paceline.data.formats.files import blaming
from paceline.data.formats.padded_rows import STEP_ARRAYS, Arrays, PaddedRows
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.spec import EnvSpec


def npz_names(path: Path) -> set[str]:
    with blaming(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        return set(arrays)


class DreamerNpz(PaddedRows):
    name = "Dreamer npz"

    def names_in(self, path: Path) -> set[str]:
        return npz_names(path)

    def first_rows(self, names: set[str]) -> Arrays:
        arrays = {}
        with np.load(self.files[0]) as file:
            for name in names:
                with suppress(ValueError, IndexError):  # It is pickled, or it has no rows.
                    arrays[name] = file[name][[0]]
        return arrays

    def read_arrays(self, path: Path, spec: EnvSpec) -> dict[str, np.ndarray]:
        """Returns the arrays of a file that its episode takes."""
        with np.load(path) as file:
            names = [*self.converter(spec).used, *STEP_ARRAYS.intersection(file)]
            arrays = {name: file[name] for name in names}
        return arrays | (
            {"discount": arrays["is_terminal"] == 0} if "is_terminal" in arrays else {}
        )

    def episodes(self, spec: EnvSpec) -> Iterator[StoredEpisode]:
        for path in self.files:
            with blaming(path):
                arrays = self.read_arrays(path, spec)
                # V-D4RL's converter writes flags for a whole episode, even if it has a part.
                if is_cut := len(arrays.get("is_last", ())) > (rows := len(arrays["action"])):
                    arrays["discount"] = arrays["discount"][:rows]
            yield from self.unless_empty(spec, path, arrays, complete=not is_cut)
