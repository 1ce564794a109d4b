"""What the commands that make a dataset share, and `data info`."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from paceline.settings.reading import Flat
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import remember_trust, task_settings
from paceline_actors.config import EnvConfig
from paceline_actors.tasks import VECTOR_SUITES, parse_task
from paceline_base.arguments import PathLike
from paceline_base.section import Section
from paceline_replay.datasets.episode import StoredEpisode
from paceline_replay.datasets.store import Dataset, TaskInfo, require_unused, write_dataset
from paceline_replay.spec import EnvSpec
from paceline_services.planning.task_facts import probe_in_child

OnEpisode = Callable[[int], None]  # Told how many are done.
Episodes = Iterable[tuple[str, StoredEpisode]]


class _Numbers(Section):
    episodes: int = Field(1, ge=1)
    noise: float = Field(0.0, ge=0)
    seed: int = Field(0, ge=0)
    actors: int | None = Field(None, ge=1, le=4096)
    frames: int | None = Field(None, ge=1)
    rows: int | None = Field(None, ge=1)


def checked_numbers(**given: Any) -> _Numbers:
    return UserSettings().validate(
        "--", _Numbers, {k: v for k, v in given.items() if v is not None}
    )


def simulated_task_info(task: str, env: EnvConfig, returns_clipped: bool = False) -> TaskInfo:
    return task_info(task, env, probe_in_child(task, env).spec, returns_clipped)


def task_info(task: str, env: EnvConfig, spec: EnvSpec, returns_clipped: bool) -> TaskInfo:
    clipped = returns_clipped and parse_task(task).is_atari and env.clips_atari_rewards
    return TaskInfo(spec=spec, env=env.model_dump(), returns_clipped=clipped)


def env_of(command: str, task: str, preset: str | None, known: Flat, given: Flat) -> EnvConfig:
    UserSettings(Layer(None, given)).require_only(command, "env")
    request = UserSettings(Layer(None, known | given | {"task": task, "preset": preset}))
    if request.task.suite in VECTOR_SUITES:  # Its package has a say in the default settings.
        request.probed(probe_in_child)
    return request.env_config()


def with_progress(
    episodes: Episodes, on_episode: OnEpisode | None
) -> Iterator[tuple[str, StoredEpisode]]:
    for count, episode in enumerate(episodes, 1):
        yield episode
        if on_episode:
            on_episode(count)


def write(
    out: Path, tasks: dict[str, TaskInfo], episodes: Episodes, origin: dict[str, Any]
) -> dict[str, Any]:
    dataset = write_dataset(out, tasks, episodes, origin)
    for task in tasks:
        remember_trust(task_settings(dataset, task), dataset.path)
    return dataset.describe()


def destination(out: PathLike) -> Path:
    require_unused(path := Path(out).expanduser().absolute())
    return path


def data_info(data: PathLike) -> dict[str, Any]:
    """Describes a dataset, as `paceline data info --json` does. It verifies every episode.

    Args:
        data: The dataset's folder.

    Returns:
        Its `episodes`, `steps`, `tasks`, `mean_return` and more, and the same in `by_task`.
    """
    dataset = Dataset(data)
    for entry in dataset.entries:
        dataset.read(entry)
    return dataset.describe()
