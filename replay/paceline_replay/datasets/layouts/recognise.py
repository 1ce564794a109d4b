"""Tells from its files which layout a path has."""

from pathlib import Path

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.datasets.layouts.base import Layout, blaming, files_in
from paceline_replay.datasets.layouts.dqn_replay import FILE_NAME, DqnReplay
from paceline_replay.datasets.layouts.drqv2_npz import DrQV2Npz
from paceline_replay.datasets.layouts.vd4rl import Vd4rlHdf5, Vd4rlNpz
from paceline_replay.datasets.store import INDEX

_KNOWN = (
    "LeRobot's and Minari's folders, robomimic's and LIBERO's .hdf5, videos, DQN Replay's "
    "$store$_*_ckpt.N.gz, DrQ-v2's episode .npz, and V-D4RL's .hdf5 and .npz"
)


def _layout_of(path: Path) -> type[Layout]:
    if FILE_NAME.fullmatch(path.name):
        return DqnReplay
    if path.suffix in (".hdf5", ".h5") and Vd4rlHdf5.fits(path):
        return Vd4rlHdf5
    if path.suffix == ".npz":
        with blaming(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            if "observation" in arrays or "image" in arrays:
                return DrQV2Npz if "observation" in arrays else Vd4rlNpz
    raise InputError(
        f"{path} is in no layout that is known: {_KNOWN}. Convert it to one of those, which "
        "docs/datasets.md describes, or if it is no part of the data, move it away."
    )


def recognise(path: Path) -> Layout:
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a file or a directory of {_KNOWN}.")
    if (path / INDEX).is_file():
        raise InputError(f"{path} is a Paceline dataset already. Use it as it is.")
    if not (files := files_in(path)):
        raise InputError(f"{path} holds no data. These are recognised: {_KNOWN}.")
    layout = _layout_of(files[0])
    for file in files:
        if (other := _layout_of(file)) is not layout:
            raise InputError(
                f"{file} is {other.name}, but {files[0]} is {layout.name}. Import them apart."
            )
        if layout is not DqnReplay and file.parent != files[0].parent:
            raise InputError(
                f"{files[0].parent} and {file.parent} may hold different data. Import them apart."
            )
    return layout(files)
