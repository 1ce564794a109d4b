"""`data export`."""

import logging
import os
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from paceline.data.formats.recordings import ExportedTask
from paceline.data.writing import (
    Episodes,
    OnEpisode,
    checked_numbers,
    destination,
    simulated_task_info,
    with_progress,
    write,
)
from paceline.settings.reading import read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import require_trust, require_trusted_task
from paceline_actors.config import EnvConfig
from paceline_actors.tasks import parse_task
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_base.extras import require_extra
from paceline_base.names import fold_name, slug
from paceline_replay.datasets.store import INDEX, Dataset, TaskInfo, whole_or_absent
from paceline_services.planning.task_facts import probe_in_child
from paceline_services.records.directory import RunDirectory

log = logging.getLogger(__name__)
_WRITERS_AND_PACKAGES = {
    "lerobot": ("lerobot_writer:write_lerobot", ("pyarrow", "pandas")),
    "minari": ("minari:write_minari", ("minari",)),
}
_FORMATS = ("paceline", "npz", *_WRITERS_AND_PACKAGES)
_USUAL_STEPS_PER_SECOND = 30.0


def export_data(
    source: PathLike,
    *,
    out: PathLike,
    frames: int | str | None = None,
    format: str = "paceline",
    trust: bool = False,
    on_episode: OnEpisode | None = None,
) -> dict[str, Any]:
    """Writes a run's replay as a dataset, or a dataset in another project's format.

    Args:
        source: A stopped run's folder, or for another project's format also a dataset's.
        out: The dataset's folder, which must be new or empty.
        frames: Takes only the run's first so many frames.
        format: `"paceline"`, `"npz"`, `"lerobot"` or `"minari"`.
        trust: Allows the modules and addresses that a run or dataset from elsewhere names.
        on_episode: Is called with the number of episodes that are done, after each one.

    Returns:
        What `data_info` says of the new dataset, or for another format its `path` and the number of
        `episodes`.
    """
    path, limit, kind = destination(out), checked_numbers(frames=frames).frames, fold_name(format)
    if kind not in _FORMATS:
        raise InputError(f"Unknown format {format!r}. Use {', '.join(_FORMATS)}.")
    if (Path(source).expanduser() / INDEX).is_file():
        if kind == "paceline" or limit:
            raise InputError(
                f"{source} is a dataset. Export it with --format npz, lerobot or minari, and no "
                "--frames."
            )
        dataset = Dataset(source)
        tasks = dataset.tasks
        for task in tasks if kind != "npz" and not trust else ():
            require_trusted_task(dataset, task)
        entries = (entry for task in tasks for entry in dataset.entries if entry.task == task)
        episodes: Episodes = ((entry.task, dataset.episode(entry)) for entry in entries)
    else:
        tasks, episodes = _replay_of(RunDirectory(source), limit, trust)
    episodes = with_progress(episodes, on_episode)
    if kind == "paceline":
        return write(
            path,
            tasks,
            episodes,
            {"run": os.path.abspath(os.path.expanduser(source)), "frames": limit},
        )
    if kind == "npz":
        from paceline.data.formats.drqv2_npz import write_episodes

        written = write_episodes(path, tasks, episodes)
    else:
        written = _write_named(kind, path, tasks, episodes)
    if left_out := sorted({name for info in tasks.values() for name in info.columns}):
        log.warning(
            "The format %s has no place for an agent's own columns, so it lacks %s.",
            *(kind, ", ".join(left_out)),
        )
    return {"path": str(path), "episodes": written}


def _exported(name: str, info: TaskInfo) -> ExportedTask:
    """Describes a task for export. A simulator is asked for its actions' units and its rate."""
    actions, rate = info.action_range, info.steps_per_second
    if parse_task(name).has_simulator:
        facts = probe_in_child(name, EnvConfig(**info.env))
        actions, rate = facts.actions, facts.steps_per_second
    actions = actions if info.has_actions else None
    return ExportedTask(name, info.spec, actions, info.has_rewards, rate or _USUAL_STEPS_PER_SECOND)


def _write_named(kind: str, path: Path, tasks: dict[str, TaskInfo], episodes: Episodes) -> int:
    """Writes a dataset for each task, in a folder of its own if there are several."""
    writer, packages = _WRITERS_AND_PACKAGES[kind]
    for package in packages:
        require_extra(package, kind, f"--format {kind}")
    write_task = resolve_name(f"paceline.data.formats.{writer}")
    written: list[int] = []
    with whole_or_absent(path) as root:
        for name, pairs in groupby(with_progress(episodes, written.append), itemgetter(0)):
            task = _exported(name, tasks[name])
            recorded = map(task.recorded, map(itemgetter(1), pairs))
            write_task(root / slug(name) if len(tasks) > 1 else root, task, recorded)
        if not written:
            raise InputError("There is no episode to write, so no dataset was made.")
    return len(written)


def _replay_of(
    run: RunDirectory, frames: int | None, trust: bool
) -> tuple[dict[str, TaskInfo], Episodes]:
    from paceline_services.checkpoints.episodes import extra_columns, replay_episodes
    from paceline_services.checkpoints.store import Checkpoints

    run.require_run()
    request = UserSettings(Layer(str(run.config), read_config(run.config)))
    if request.workflow != "train":
        raise InputError(f"{run.path} learned from data, and has no replay. Use that data.")
    if not trust:
        require_trust(request, run.path, ("task", "checkpoint.url"))
    if run.read_status()["status"] == "running":
        raise InputError(f"{run.path} is running, and replaces its checkpoints. Stop it first.")
    checkpoints = Checkpoints(request.settings.get("checkpoint.url") or run.checkpoints)
    if (checkpoint := checkpoints.load()) is None:
        raise InputError(f"{run.path} has no checkpoint, so no replay. Resume it first.")
    task, env = str(request.task), request.section("env", EnvConfig)
    info = simulated_task_info(task, env, returns_clipped=True)
    info.columns = extra_columns(checkpoint)
    steps = frames and -(-frames // env.action_repeat)
    episodes = replay_episodes(checkpoint, checkpoints.storage, info.spec, steps)
    return {task: info}, ((task, episode) for episode in episodes)
