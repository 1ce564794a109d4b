"""`data import`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from paceline.data.writing import (
    OnEpisode,
    checked_numbers,
    counted,
    destination,
    env_of,
    simulated_task_info,
    write,
)
from paceline.settings.reading import Flat, flatten
from paceline.settings.trust import require_trusted_task
from paceline_actors.config import EnvConfig
from paceline_actors.envs.libero_names import libero_name
from paceline_actors.tasks import parse_task
from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_replay.datasets.store import Dataset, TaskInfo
from paceline_services.datasets.formats.base import Recording, whole_rate
from paceline_services.planning.task_facts import probe_in_child

if TYPE_CHECKING:  # It loads OpenCV.
    from paceline_services.datasets.importing import Converter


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
    """Converts `source` into a dataset in `out`. With no `task`, the data is of a robot that has no
    simulator. `like` is a dataset whose task, frames and scale of actions this one is to have.

    `checkpoints`, and the first `rows` of each, choose from DQN Replay. `options` are the `env`
    settings that the files do not record, where they were not those of the preset, or `paper`.
    """
    from paceline_replay.datasets.layouts.dqn_replay import DqnReplay
    from paceline_replay.datasets.layouts.recognise import recognise
    from paceline_services.datasets.formats.recognise import open_recording

    parsed, path = parse_task(task) if task else None, destination(out)
    source, given, preset = (
        Path(source).expanduser().absolute(),
        flatten(options, "options"),
        preset or "paper",
    )
    layout = open_recording(source) or recognise(source)
    if isinstance(layout, DqnReplay):
        if parsed and not parsed.is_atari:
            raise InputError(
                f"{source} is DQN Replay, which is of Atari, not {parsed}. Fix --task."
            )
        layout.checkpoints = sorted(set(checkpoints or layout.checkpoints))
        layout.max_rows = checked_numbers(rows=rows).rows
    elif checkpoints or rows:
        raise InputError(f"--checkpoints and --rows are for DQN Replay, not {layout.name}.")
    origin: dict[str, Any] = {"layout": layout.name, "path": str(source)}
    if isinstance(layout, Recording):
        name, info, converter = _from_recording(layout, task and str(parsed), like, preset, given)
        episodes = converter.episodes(layout)
        origin |= {"left_out": converter.left_out, "action_columns": layout.action_columns}
    elif like or not (parsed and parsed.has_simulator):
        raise InputError(
            f"{source} is {layout.name}, which needs a simulator's --task, and no --like."
        )
    else:
        known = flatten({"env": layout.env_settings()}, layout.name)
        env = env_of("data import", name := str(parsed), preset, known, given)
        info = simulated_task_info(name, env, returns_clipped=True)
        episodes = layout.episodes(info.spec)
    named = counted(((name, episode) for episode in episodes), on_episode)
    return write(path, {name: info}, named, origin)


def _model_task(like: PathLike, task: str | None, given: Flat) -> tuple[str, TaskInfo]:
    dataset = Dataset(like)
    if given:
        raise InputError(f"--like gives every env setting. Drop {next(iter(given))}.")
    if len(names := [name for name in dataset.tasks if task in (None, name)]) != 1:
        raise InputError(f"{dataset.path} has {', '.join(dataset.tasks)}. Name one with --task.")
    if task is None:
        require_trusted_task(dataset, names[0])
    return names[0], dataset.tasks[names[0]]


def _from_recording(
    recording: Recording, task: str | None, like: PathLike | None, preset: str, given: Flat
) -> tuple[str, TaskInfo, "Converter"]:
    from paceline_replay.datasets.layouts.base import blaming
    from paceline_services.datasets.formats.robomimic import LiberoDemonstrations
    from paceline_services.datasets.importing import Contents, Converter, describe_robot

    info = None
    if like:
        task, info = _model_task(like, task, given)
    parsed = parse_task(task or f"robot:{slug(recording.path.stem).strip('-')[:100] or 'data'}")
    name = str(parsed)
    env = EnvConfig(**info.env) if info else env_of("data import", name, preset, {}, given)
    if isinstance(recording, LiberoDemonstrations) and parsed.suite == "libero":
        own_names = [libero_name(one.name) for one in parsed.members or [parsed]]
        with blaming(recording.path):
            recording.keep_tasks(own_names, env.bddl_instruction)
    contents = Contents.of(recording, env)
    if info is None:
        usual = env_of("data import", name, preset, {}, {})
        known = flatten({"env": contents.env_settings(usual.size)}, recording.name)
        env = env_of("data import", name, preset, known, given)
    elif contents.has_actions:
        _require_same_rate(recording, name, info)
    if parsed.has_simulator:
        facts = probe_in_child(name, env)
        info, actions = info or TaskInfo(spec=facts.spec, env=env.model_dump()), facts.actions
    else:
        info = info or describe_robot(recording, contents, env)
        actions = info.action_range
    held = {"has_actions": contents.has_actions, "has_rewards": contents.has_rewards}
    return name, info.model_copy(update=held), Converter(contents, name, info, actions)


def _require_same_rate(recording: Recording, task: str, info: TaskInfo) -> None:
    """An action means something else when it lasts longer."""
    own, other = recording.steps_per_second, info.steps_per_second
    if own and other and whole_rate(own) != whole_rate(other):
        raise InputError(
            f"{recording.path} has {own:g} steps a second, and {task} has {other:g}, so they are "
            "not one task. Resample one of them, or drop --like."
        )
