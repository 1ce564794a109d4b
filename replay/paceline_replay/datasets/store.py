"""A dataset: `episodes.bin`, in which episodes follow each other, and its index, `dataset.json`.

An episode is a msgpack header (frame sizes, then columns by name) and then its encoded frames.
"""

import hashlib
import json
import os
import secrets
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any, NamedTuple

import numpy as np
import xxhash
from pydantic import (
    BaseModel,
    ConfigDict,
    NonNegativeInt,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
)

from paceline_base.errors import InputError
from paceline_base.packing import pack, unpack
from paceline_replay.action_range import ActionRange
from paceline_replay.columns import STEP_COLUMNS, Column, Columns, Schema
from paceline_replay.datasets.episode import StoredEpisode, check_steps
from paceline_replay.spec import EnvSpec

DATASET_FORMAT = 4
INDEX, EPISODES = "dataset.json", "episodes.bin"


def _as_spec(value: Any) -> EnvSpec:
    return value if isinstance(value, EnvSpec) else EnvSpec.from_json(value)


class TaskInfo(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    spec: Annotated[EnvSpec, PlainValidator(_as_spec), PlainSerializer(EnvSpec.to_json)]
    env: dict[str, Any]  # The settings under which it looks as its frames do.
    returns_clipped: bool = False  # Returns are sums of clipped rewards, not game scores.
    has_rewards: bool = True  # Where one is missing, zeros stand in.
    has_actions: bool = True
    columns: dict[str, Column] = {}  # The extra ones, which the agent of a run had declared.
    # Only a `robot:` task has these, since it has no simulator to ask.
    action_bounds: tuple[Any, Any] | None = None  # What -1 and 1 stand for.
    steps_per_second: float | None = None

    @property
    def action_range(self) -> ActionRange | None:
        return self.spec.action_range(self.action_bounds)


class Entry(BaseModel):
    task: str
    steps: PositiveInt
    episode_return: float
    success: bool | None
    complete: bool
    start: NonNegativeInt
    header_bytes: PositiveInt
    frame_bytes: PositiveInt
    crc32: int
    identity: str | None = None  # Formats 1 and 2 lack it. Use `Dataset.identity`.


class MappedEpisode(NamedTuple):
    frames: np.ndarray  # The encoded frames' bytes, end to end.
    sizes: np.ndarray  # The number of bytes in each frame.
    columns: Columns


class _Index(BaseModel):
    format: int
    origin: dict[str, Any]
    tasks: dict[str, TaskInfo]
    episodes: list[Entry]


def require_unused(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists, and is not an empty directory. Choose another --out.")


@contextmanager
def whole_or_absent(out: Path) -> Iterator[Path]:
    """A hidden directory, which becomes `out` if the block ends well."""
    require_unused(out)
    out = out.resolve()
    partial = out.with_name(f".{out.name}.{secrets.token_hex(4)}.partial")
    try:
        partial.mkdir(parents=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {out}: {error.strerror}. Choose another --out."
        ) from None
    try:
        yield partial
        partial.rename(out)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_dataset(
    out: Path,
    tasks: Mapping[str, TaskInfo],
    episodes: Iterable[tuple[str, StoredEpisode]],
    origin: dict[str, Any],
) -> "Dataset":
    entries = []
    with whole_or_absent(out) as folder:
        with (folder / EPISODES).open("wb") as file:
            for task, episode in episodes:
                sizes = np.array([len(frame) for frame in episode.frames], np.int32)
                header = pack([sizes, episode.columns])
                frames = b"".join(episode.frames)
                entries.append(
                    Entry(
                        task=task,
                        steps=episode.steps,
                        episode_return=episode.episode_return,
                        success=episode.success,
                        complete=episode.complete,
                        start=file.tell(),
                        header_bytes=len(header),
                        frame_bytes=len(frames),
                        crc32=zlib.crc32(frames, zlib.crc32(header)),
                        identity=xxhash.xxh3_64_hexdigest(frames),
                    )
                )
                file.writelines([header, frames])
            file.flush()
            os.fsync(file.fileno())
        if not entries:
            raise InputError("There is no episode to write, so no dataset was made.")
        index = _Index(format=DATASET_FORMAT, origin=origin, tasks=dict(tasks), episodes=entries)
        (folder / INDEX).write_text(index.model_dump_json())
    return Dataset(out)


class Dataset:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        if not (self.path / INDEX).is_file():
            raise InputError(
                f"{self.path} is not a dataset: it has no {INDEX}. Make one with "
                "`paceline data collect`, `export` or `import`."
            )
        text = (self.path / INDEX).read_bytes()
        try:
            content = json.loads(text)
            is_newer = content["format"] > DATASET_FORMAT
            if not is_newer:
                index = _Index(**content)
                last = max(e.start + e.header_bytes + e.frame_bytes for e in index.episodes)
                if {entry.task for entry in index.episodes} != index.tasks.keys():
                    raise ValueError
        except (ValueError, KeyError, TypeError, RecursionError):
            raise self._damaged(f"{INDEX} cannot be read") from None
        if is_newer:
            raise InputError(f"{self.path} is from a newer Paceline. Upgrade Paceline.")
        self.origin, self.tasks, self.entries = index.origin, index.tasks, index.episodes
        self.format = index.format
        for name, task in self.tasks.items():
            if self.format < 3 and name.startswith("libero:"):
                task.env["bddl_instruction"] = True
            # A dataset lacks these keys only if it is from before they were settings.
            if "render" in task.env:
                task.env.setdefault("supersample", 1)
            if name.startswith("gym:"):
                task.env.setdefault("round_small_images", True)
            if task.env.get("protocol") in ("mrq", "btr"):
                task.env.setdefault("blank_first_stack", True)
        self.sha256 = hashlib.sha256(text).hexdigest()
        file = self.path / EPISODES
        if not file.is_file() or file.stat().st_size != last:
            raise self._damaged(f"{EPISODES} should have {last:,} bytes")
        self.bytes = last + len(text)

    def _damaged(self, problem: str) -> InputError:
        return InputError(f"The dataset {self.path} is damaged: {problem}. Copy or make it again.")

    def __getstate__(self) -> dict[str, Any]:
        """Another process maps the file anew, rather than being sent all of it."""
        return {name: value for name, value in vars(self).items() if name != "_mapped"}

    @cached_property
    def _mapped(self) -> np.ndarray:
        """The system reads pages as they are touched, and drops them when memory is short."""
        return np.asarray(np.memmap(self.path / EPISODES, np.uint8, "r"))

    @cached_property
    def _columns(self) -> dict[str, dict[str, Column]]:
        """Every column of a step, for each task."""
        return {name: Schema(task.columns).columns(task.spec) for name, task in self.tasks.items()}

    def read(self, entry: Entry) -> MappedEpisode:
        """Returns an episode whose frames are mapped from the file, once it has been verified."""
        data = self._mapped[entry.start :][: entry.header_bytes + entry.frame_bytes]
        task = self.tasks[entry.task]
        try:
            if zlib.crc32(data.data) != entry.crc32:
                raise ValueError("it does not match its checksum")
            sizes, *rest = unpack(data[: entry.header_bytes].tobytes())
            columns = rest[0] if self.format >= 4 else dict(zip(STEP_COLUMNS, rest, strict=True))
            check_steps(task.spec, columns["actions"], columns["rewards"])
            shapes = {
                name: (column.value_count(np.arange(entry.steps + 1)), *column.shape)
                for name, column in self._columns[entry.task].items()
            }
            agree = shapes == {name: values.shape for name, values in columns.items()}
            fills = sizes.dtype == np.int32 and sizes.sum() == entry.frame_bytes
            if not (agree and fills and len(sizes) == entry.steps + 1 and sizes.min() > 0):
                raise ValueError("its sizes do not add up")
        except (ValueError, TypeError, AttributeError, LookupError) as error:
            raise self._damaged(f"in the episode at byte {entry.start:,}, {error}") from None
        return MappedEpisode(data[entry.header_bytes :], sizes, columns)

    def identity(self, entry: Entry) -> str:
        """Returns a hash of the episode's frames, which is the same in any dataset that has it."""
        if entry.identity is None:
            entry.identity = xxhash.xxh3_64_hexdigest(self.read(entry).frames.data)
        return entry.identity

    def episode(self, entry: Entry) -> StoredEpisode:
        data, sizes, columns = self.read(entry)
        frames = [data[start:end].tobytes() for start, end in pairwise([0, *np.cumsum(sizes)])]
        return StoredEpisode(frames, columns, entry.episode_return, entry.success, entry.complete)

    def describe(self) -> dict[str, Any]:
        by_task = {
            name: self._totals([entry for entry in self.entries if entry.task == name])
            | task.model_dump(mode="json")
            for name, task in self.tasks.items()
        }
        return {
            "format": self.format,
            "path": str(self.path),
            **self._totals(self.entries),
            "returns_clipped": any(task.returns_clipped for task in self.tasks.values()),
            "tasks": list(self.tasks),
            "size_bytes": self.bytes,
            "by_task": by_task,
            "origin": self.origin,
        }

    def _totals(self, entries: list[Entry]) -> dict[str, Any]:
        """An episode whose end is missing has no return."""
        whole = [entry for entry in entries if entry.complete]
        returns = [entry.episode_return for entry in whole if self.tasks[entry.task].has_rewards]
        successes = [entry.success for entry in whole if entry.success is not None]
        return {
            "episodes": len(entries),
            "unfinished_episodes": len(entries) - len(whole),
            "steps": sum(entry.steps for entry in entries),
            "mean_return": fmean(returns) if returns else None,
            "success_rate": fmean(successes) if successes else None,
        }
