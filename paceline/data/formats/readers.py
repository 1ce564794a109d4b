"""Tells from its files which format a path has."""

from pathlib import Path

from paceline.data.formats import robomimic
from paceline.data.formats.dqn_replay import FILE_NAME, DqnReplay
from paceline.data.formats.dreamer_npz import DreamerNpz, npz_names
from paceline.data.formats.drqv2_npz import DrQV2Npz
from paceline.data.formats.files import blaming, files_in
from paceline.data.formats.reader import Reader
from paceline.data.formats.replay_dumps import ReplayDump
from paceline.data.formats.vd4rl import Vd4rlHdf5
from paceline.data.formats.video import VIDEO_SUFFIXES, Videos
from paceline_base.errors import InputError
from paceline_base.extras import require_extra
from paceline_replay.datasets.store import INDEX

_KNOWN = (
    "LeRobot's and Minari's folders, robomimic's and LIBERO's .hdf5, videos, DQN Replay's "
    "$store$_*_ckpt.N.gz, DrQ-v2's and Dreamer's episode .npz, and V-D4RL's .hdf5"
)
_MINARI_FILES = ("data/metadata.json", "main_data.hdf5", "0/part-0.arrow")


def _format_of_folder(path: Path) -> type[Reader] | None:
    """Recognises the formats that have an index file. Their readers need optional packages."""
    if (path / "meta/info.json").is_file():
        for package in ("pyarrow", "pandas"):
            require_extra(package, "lerobot", "A LeRobot dataset")
        from paceline.data.formats.lerobot import LeRobot

        return LeRobot
    if any((path / marker).is_file() for marker in _MINARI_FILES):
        require_extra("minari", "minari", "A Minari dataset")
        from paceline.data.formats.minari import Minari

        return Minari
    return None


def _format_of_file(path: Path) -> type[Reader]:
    suffix = path.suffix.lower()
    if FILE_NAME.fullmatch(path.name):
        return DqnReplay
    if suffix in VIDEO_SUFFIXES:
        return Videos
    if suffix in (".hdf5", ".h5"):
        if flavour := robomimic.flavour(path):
            return flavour
        if Vd4rlHdf5.fits(path):
            return Vd4rlHdf5
    if suffix == ".npz":
        if "observation" in (names := npz_names(path)) and not names & {"image", "is_last"}:
            return DrQV2Npz
        if "image" in names or {"action", "reward"} < names:
            return DreamerNpz
    raise InputError(
        f"{path} is in no layout that is known: {_KNOWN}. Convert it to one of those, which "
        "docs/datasets.md describes, or if it is no part of the data, move it away."
    )


def _format_of_files(path: Path) -> type[Reader]:
    if not (files := files_in(path)):
        raise InputError(f"{path} holds no data. These are recognised: {_KNOWN}.")
    kind = _format_of_file(files[0])
    for file in files:
        if (other := _format_of_file(file)) is not kind:
            raise InputError(
                f"{file} is {other.name}, but {files[0]} is {kind.name}. Import them apart."
            )
        if issubclass(kind, ReplayDump) and file.parent != files[0].parent:
            raise InputError(
                f"{files[0].parent} and {file.parent} may hold different data. Import them apart."
            )
    return kind


def open_reader(path: Path) -> Reader:
    """Returns the reader of a file or a folder, or raises an error that lists the known formats."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a file or a directory of {_KNOWN}.")
    if (path / INDEX).is_file():
        raise InputError(f"{path} is a Paceline dataset already. Use it as it is.")
    kind = _format_of_folder(path) or _format_of_files(path)
    with blaming(path):
        return kind(path)
