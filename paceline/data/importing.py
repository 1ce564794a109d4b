"""`data import`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from paceline.data.formats.reader import ImportRequest
from paceline.data.writing import OnEpisode, checked_numbers, destination, with_progress, write
from paceline.settings.reading import flatten
from paceline_actors.tasks import parse_task
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_services.records.hub import download_data, is_hub_address


def import_data(
    source: PathLike,
    *,
    out: PathLike,
    task: str | None = None,
    like: PathLike | None = None,
    preset: str | None = None,
    checkpoints: Sequence[int] | None = None,
    rows: int | str | None = None,
    on_episode: OnEpisode | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Converts another project's episodes into a dataset, as `paceline data import` does.

    Args:
        source: The file or folder to read, or its `hf://` address.
        out: The dataset's folder, which must be new or empty.
        task: The simulator's task that the data is of. With none, it is of a robot that has no
            simulator.
        like: A dataset whose task, frames and scale of actions the new one is to have.
        preset: The preset for the `env` settings that the files do not record. By default `paper`.
        checkpoints: The numbers of DQN Replay's checkpoints to read.
        rows: Reads only the first so many rows of each such checkpoint.
        on_episode: Is called with the number of episodes that are done, after each one.
        **options: The `env` settings that the files do not record, where they were not the
            preset's.

    Returns:
        What `data_info` says of the new dataset.
    """
    from paceline.data.formats.readers import open_reader  # It loads OpenCV and HDF5.

    request = ImportRequest(
        parse_task(task) if task else None,
        like,
        preset or "paper",
        flatten(options, "options"),
        sorted(set(checkpoints or ())),
        checked_numbers(rows=rows).rows,
    )
    path = destination(out)
    if is_hub_address(source):
        patterns = [f"*_ckpt.{number}.gz" for number in request.checkpoints] or ["*"]
        download = download_data(source, patterns)
        local, address, name = download.path, download.address, download.name
    else:
        local = Path(source).expanduser().absolute()
        address, name = str(local), local.name
    reader = open_reader(local)
    if (checkpoints or rows) and not reader.takes_checkpoints:
        raise InputError(f"--checkpoints and --rows are for DQN Replay, not {reader.name}.")
    found = reader.read(replace(request, source_name=Path(name).stem))
    origin = {"layout": reader.name, "path": address, "left_out": found.left_out, **found.notes}
    episodes = with_progress(((found.task, episode) for episode in found.episodes), on_episode)
    return write(path, {found.task: found.info}, episodes, origin)
