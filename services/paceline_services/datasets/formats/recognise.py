"""Tells from its files whether a path is in one of these formats."""

from pathlib import Path

from paceline_base.extras import require_extra
from paceline_replay.datasets.layouts.base import blaming, files_in
from paceline_services.datasets.formats import robomimic
from paceline_services.datasets.formats.base import Recording
from paceline_services.datasets.formats.video import VIDEO_SUFFIXES, Videos


def _format_of(path: Path) -> type[Recording] | None:
    if (path / "meta/info.json").is_file():
        for package in ("pyarrow", "pandas"):
            require_extra(package, "lerobot", "A LeRobot dataset")
        from paceline_services.datasets.formats.lerobot import LeRobot

        return LeRobot
    markers = ("data/metadata.json", "main_data.hdf5", "0/part-0.arrow")
    if any((path / marker).is_file() for marker in markers):
        require_extra("minari", "minari", "A Minari dataset")
        from paceline_services.datasets.formats.minari import Minari

        return Minari
    suffixes = {file.suffix.lower() for file in files_in(path)}
    if suffixes and suffixes <= set(VIDEO_SUFFIXES):
        return Videos
    if suffixes and suffixes <= {".hdf5", ".h5"}:
        flavours = set(map(robomimic.flavour, files_in(path)))
        return flavours.pop() if len(flavours) == 1 else None
    return None


def open_recording(path: Path) -> Recording | None:
    if not path.exists() or (kind := _format_of(path)) is None:
        return None
    with blaming(path):
        return kind(path)
