"""`paceline data`: makes datasets and describes them. Each function answers as `data_info` does."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from pydantic import Field

from actors.config import EnvConfig
from actors.tasks import parse_task, parse_tasks
from paceline.settings.reading import Flat, flatten, read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import remember_trust, require_trust
from paceline.trained.opening import open_policy
from paceline_base.arguments import PathLike, Tasks, as_texts
from paceline_base.errors import InputError
from paceline_base.names import fold_name
from paceline_base.section import Section
from replay.datasets.episode import StoredEpisode
from replay.datasets.store import INDEX, Dataset, TaskInfo, require_unused, write_dataset
from services.datasets.collecting import Job, play_here, play_on_ray
from services.planning.task_facts import probe_in_child
from services.records.directory import RunDirectory
from services.records.policy_file import SavedPolicy

OnEpisode = Callable[[int], None]  # Told how many are done.
Episodes = Iterable[tuple[str, StoredEpisode]]


class _Numbers(Section):
    episodes: int = Field(1, ge=1)
    noise: float = Field(0.0, ge=0)
    seed: int = Field(0, ge=0)
    actors: int | None = Field(None, ge=1, le=4096)
    frames: int | None = Field(None, ge=1)
    rows: int | None = Field(None, ge=1)


def _numbers(**given: Any) -> _Numbers:
    return UserSettings().validate(
        "--", _Numbers, {k: v for k, v in given.items() if v is not None}
    )


def _task_info(task: str, env: EnvConfig, returns_clipped: bool = False) -> TaskInfo:
    spec = probe_in_child(task, env).spec
    clipped = returns_clipped and parse_task(task).is_atari
    return TaskInfo(spec=spec, env=env.model_dump(), returns_clipped=clipped)


def env_of(command: str, task: str, preset: str | None, known: Flat, given: Flat) -> EnvConfig:
    UserSettings(Layer(None, given)).require_only(command, "env")
    return UserSettings(Layer(None, known | given | {"task": task, "preset": preset})).env_config()


def _stored_env(run: RunDirectory) -> Flat:
    return {key: value for key, value in read_config(run.config).items() if key.startswith("env.")}


def _counted(
    episodes: Episodes, on_episode: OnEpisode | None
) -> Iterator[tuple[str, StoredEpisode]]:
    for count, episode in enumerate(episodes, 1):
        yield episode
        if on_episode:
            on_episode(count)


def _write(
    out: Path, tasks: dict[str, TaskInfo], episodes: Episodes, origin: dict[str, Any]
) -> dict[str, Any]:
    dataset = write_dataset(out, tasks, episodes, origin)
    for task in tasks:
        remember_trust({"task": task}, dataset.path)
    return dataset.describe()


def _destination(out: PathLike) -> Path:
    require_unused(path := Path(out).expanduser().absolute())
    return path


def data_info(data: PathLike) -> dict[str, Any]:
    """Reads every episode, so a damaged dataset is an error."""
    dataset = Dataset(data)
    for entry in dataset.entries:
        dataset.read(entry)
    return dataset.describe()


def collect_data(
    task: Tasks,
    *,
    episodes: int | str,
    out: PathLike,
    policy: PathLike = "random",
    noise: float | str = 0.0,
    preset: str | None = None,
    seed: int | str = 0,
    actors: int | str | None = None,
    serial: bool = False,
    address: str | None = None,
    trust: bool = False,
    on_episode: OnEpisode | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Play so many episodes of each task. `options` are `env` settings."""
    numbers = _numbers(episodes=episodes, noise=noise, seed=seed, actors=actors)
    names, path, given = parse_tasks(as_texts(task)), _destination(out), flatten(options, "options")
    if not names:
        raise InputError("Name a task or a set, such as atari:Pong. `paceline tasks` lists them.")
    if serial and address:
        raise InputError("--serial runs without Ray, so it cannot take --address. Drop one.")
    player: SavedPolicy | str = fold_name(os.fspath(policy))
    known: Flat = {}
    if player not in ("random", "scripted"):
        if not (run := RunDirectory(policy)).config.is_file():
            raise InputError(f"--policy is random, scripted or a run, and {run.path} is no run.")
        player, known = open_policy(run.path, trust=trust)[1], _stored_env(run)
    if player == "scripted" and (other := [n for n in names if not n.startswith("metaworld:")]):
        raise InputError(f"Only Meta-World has scripted experts, not {other[0]}. Give a run.")
    envs = {name: env_of("data collect", name, preset, known, given) for name in names}
    tasks = {name: _task_info(name, env) for name, env in envs.items()}
    for name, info in tasks.items():
        if isinstance(player, SavedPolicy) and player.spec != info.spec:
            raise InputError(
                f"The policy of {policy} is for {player.spec}, but {name} is {info.spec}. "
                "Name the run's own task, and leave its env settings as they are."
            )
        if info.spec.discrete and numbers.noise > 1:
            raise InputError(f"On {name}, --noise is the chance of a random action: at most 1.")
    job = Job(envs, player, numbers.noise, numbers.seed, numbers.episodes)
    played = play_here(job) if serial else play_on_ray(job, numbers.actors, address)
    origin = {"policy": os.fspath(policy), "noise": numbers.noise, "seed": numbers.seed}
    with closing(played):
        return _write(path, tasks, _counted(played, on_episode), origin)


def import_data(
    source: PathLike,
    *,
    task: str,
    out: PathLike,
    checkpoints: Sequence[int] | None = None,
    rows: int | str | None = None,
    on_episode: OnEpisode | None = None,
    **options: Any,
) -> dict[str, Any]:
    """`checkpoints`, and the first `rows` of each, choose from DQN Replay. `options` are the `env`
    settings that the files do not record, where they were not those of `paper`."""
    from replay.datasets.layouts.dqn_replay import DqnReplay
    from replay.datasets.layouts.recognise import recognise

    parsed, path = parse_task(task), _destination(out)
    layout = recognise(source := Path(source).expanduser().absolute())
    if isinstance(layout, DqnReplay):
        if not parsed.is_atari:
            raise InputError(
                f"{source} is DQN Replay, which is of Atari, not {parsed}. Fix --task."
            )
        layout.checkpoints = sorted(set(checkpoints or layout.checkpoints))
        layout.max_rows = _numbers(rows=rows).rows
    elif checkpoints or rows:
        raise InputError(f"--checkpoints and --rows are for DQN Replay, not {layout.name}.")
    known = flatten({"env": layout.env_settings()}, layout.name)
    env = env_of("data import", name := str(parsed), "paper", known, flatten(options, "options"))
    info = _task_info(name, env, returns_clipped=True)
    episodes = _counted(((name, episode) for episode in layout.episodes(info.spec)), on_episode)
    return _write(path, {name: info}, episodes, {"layout": layout.name, "path": str(source)})


def export_data(
    source: PathLike,
    *,
    out: PathLike,
    frames: int | str | None = None,
    format: str = "paceline",
    trust: bool = False,
    on_episode: OnEpisode | None = None,
) -> dict[str, Any]:
    """A run's replay, whole or its first `frames`. As `npz` the source may also be a dataset, and
    the answer is the path and the number of episodes."""
    path, limit = _destination(out), _numbers(frames=frames).frames
    if fold_name(format) not in ("paceline", "npz"):
        raise InputError(f"Unknown format {format!r}. Use paceline or npz.")
    if (Path(source).expanduser() / INDEX).is_file():
        if fold_name(format) != "npz" or limit:
            raise InputError(f"{source} is a dataset. Export it with --format npz and no --frames.")
        dataset = Dataset(source)
        tasks = dataset.tasks
        episodes: Episodes = ((entry.task, dataset.episode(entry)) for entry in dataset.entries)
    else:
        tasks, episodes = _replay_of(RunDirectory(source), limit, trust)
    episodes = _counted(episodes, on_episode)
    if fold_name(format) == "npz":
        from replay.datasets.layouts.drqv2_npz import write_episodes

        return {"path": str(path), "episodes": write_episodes(path, tasks, episodes)}
    return _write(path, tasks, episodes, {"run": os.fspath(source), "frames": limit})


def _replay_of(
    run: RunDirectory, frames: int | None, trust: bool
) -> tuple[dict[str, TaskInfo], Episodes]:
    from services.checkpoints.store import Checkpoints
    from services.datasets.exporting import replay_episodes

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
    task, env = str(request.task), request.env_config()
    info = _task_info(task, env, returns_clipped=True)
    steps = frames and -(-frames // env.action_repeat)
    episodes = replay_episodes(checkpoint, checkpoints.storage, info.spec, steps)
    return {task: info}, ((task, episode) for episode in episodes)
