"""The episodes that a run learns from: some tasks of some datasets, with one action space."""

import copy
import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, chain

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.columns import NO_EXTRAS, Schema
from paceline_replay.config import DataConfig
from paceline_replay.datasets.demonstrations import Demonstration, Demonstrations
from paceline_replay.datasets.held_out import (
    EpisodeInDataset,
    IsSeen,
    held_out_by_identity,
    held_out_by_position,
    identity_of,
)
from paceline_replay.datasets.shard import DatasetShard
from paceline_replay.datasets.store import Dataset, Entry, TaskInfo
from paceline_replay.spec import EnvSpec

log = logging.getLogger(__name__)


def _domain(task: str, spec: EnvSpec) -> tuple[str, int]:
    """Tasks of one domain move the same body, so their actions mean the same."""
    suite = task.partition(":")[0]
    return {"dmc": task.partition("_")[0], "metaworld": suite, "libero": suite}.get(
        suite, task
    ), spec.action_size


def _frames(task: TaskInfo) -> str:
    return str(task.spec.fields)


def _frames_and_actions(task: TaskInfo) -> str:
    actions = "discrete" if task.spec.discrete else "continuous"
    return f"{task.spec.observation_text} and {actions} actions"


class Mixture:
    def __init__(
        self,
        datasets: Sequence[Dataset],
        tasks: Sequence[str] = (),
        demos: int | None = None,
        *,
        videos: Sequence[Dataset] = (),
        held_out_share: float = 0.0,
        held_out_by: str = "identity",
        frame_stack: int | None = None,
    ) -> None:
        """The mixture takes the named `tasks`, or all if none is named, and `demos` episodes of
        each. `videos` are used without their actions. Only `robot:` tasks have episodes held out,
        from the videos too."""
        self.datasets, self.video_datasets = datasets, videos
        self._demos, self._held_out_share, self._held_out_by = demos, held_out_share, held_out_by
        self.tasks: dict[str, TaskInfo] = {}
        if len({dataset.sha256 for dataset in datasets}) < len(datasets):
            raise InputError("One dataset is given twice, which would double its weight. Drop one.")
        for dataset in datasets:
            for name, task in dataset.tasks.items():
                if not tasks or name in tasks:
                    self._add(dataset, name, task)
        if missing := [name for name in tasks if name not in self.tasks]:
            held = dict.fromkeys(name for dataset in datasets for name in dataset.tasks)
            raise InputError(f"The data has no {missing[0]}. It has {', '.join(held)}.")
        for dataset in videos:
            for name, task in dataset.tasks.items():
                self._require_alike(dataset, name, task, _frames)
        self._divide(is_seen=lambda _: False)
        for name, task in self.tasks.items():  # Frames are stored singly, so any stack can be made.
            spec = replace(task.spec, frame_stack=frame_stack or task.spec.frame_stack)
            env = task.env | {"frame_stack": spec.frame_stack}
            self.tasks[name] = task.model_copy(update={"spec": spec, "env": env})
        first = next(iter(self.tasks.values())).spec
        self._starts: dict[tuple[str, int], int] = {}
        for name, task in self.tasks.items():
            self._starts.setdefault(_domain(name, task.spec), sum(n for _, n in self._starts))
        size = sum(size for _, size in self._starts)
        self.spec = replace(first, action_size=size)

    @classmethod
    def of_settings(
        cls, config: DataConfig, tasks: Sequence[str], frame_stack: int | None = None
    ) -> "Mixture":
        """Opens the datasets that a run's `data` settings name, and checks their checksum."""
        mixture = cls(
            [Dataset(path) for path in config.paths],
            tasks,
            config.demos,
            videos=[Dataset(path) for path in config.videos],
            held_out_share=config.held_out_share,
            held_out_by=config.held_out_by,
            frame_stack=frame_stack,
        )
        mixture.require_checksum(config.sha256)
        return mixture

    def _require_alike(
        self, dataset: Dataset, name: str, task: TaskInfo, looks: Callable[[TaskInfo], str]
    ) -> None:
        first_name, first = next(iter(self.tasks.items()), (name, task))
        if looks(first) != looks(task):
            raise InputError(
                f"These cannot be mixed: {first_name} has {looks(first)}, but in {dataset.path} "
                f"{name} has {looks(task)}. Make both with the same env settings, or use --task."
            )

    def _add(self, dataset: Dataset, name: str, task: TaskInfo) -> None:
        if not task.has_actions:
            raise InputError(
                f"{dataset.path} has no actions. Give it as data.videos=[DIR], beside a dataset "
                "that has some, to an agent such as flare."
            )
        self._require_alike(dataset, name, task, _frames_and_actions)
        known = self.tasks.setdefault(name, task)
        repeats = [info.env.get("action_repeat") for info in (known, task)]
        if known.spec.action_size != task.spec.action_size or repeats[0] != repeats[1]:
            raise InputError(
                f"{name} has other actions or another action repeat in {dataset.path} than in the "
                "dataset before. Use one of the two."
            )
        if len({bool(info.env.get("bddl_instruction")) for info in (known, task)}) > 1:
            raise InputError(
                f"{name}'s instruction is worded otherwise in {dataset.path} than in the dataset "
                "before. Import the older of the two again."
            )
        if known.action_bounds != task.action_bounds:
            raise InputError(
                f"{name}'s actions have another scale in {dataset.path} than in the dataset "
                "before. Import one of them again, with --like and the other."
            )
        if not task.has_rewards:
            self.tasks[name] = task

    def _divide(self, is_seen: IsSeen) -> None:
        """Sets the episodes and videos that are learned from, and those that are held out."""
        by_task = {
            name: [(d, entry) for d in self.datasets for entry in d.entries if entry.task == name]
            for name in self.tasks
        }
        held: set[str] = set()
        for name, episodes in by_task.items():
            if (share := self._held_out_share) and self.tasks[name].action_bounds:
                if self._held_out_by == "position":
                    held |= held_out_by_position(episodes, share)
                else:
                    held |= held_out_by_identity(episodes, share, is_seen)

        def not_held(episodes: list[EpisodeInDataset]) -> list[EpisodeInDataset]:
            return [episode for episode in episodes if not (held and identity_of(episode) in held)]

        scored = {identity for identity in held if not is_seen(identity)}
        every = chain.from_iterable(by_task.values())
        self.held_out = [episode for episode in every if scored and identity_of(episode) in scored]
        self.videos = not_held([(d, entry) for d in self.video_datasets for entry in d.entries])
        self.episodes = {name: self._choose(name, not_held(by_task[name])) for name in by_task}

    def for_weights_that_saw(self, is_seen: IsSeen) -> "Mixture":
        """Returns this data with only such episodes held out as the weights have not seen."""
        if not self.held_out:
            return self
        (mixture := copy.copy(self))._divide(is_seen)
        return mixture

    @property
    def held_out_sha256(self) -> str:
        """A checksum that two runs share only if they hold out the same episodes."""
        return hashlib.sha256("".join(sorted(map(identity_of, self.held_out))).encode()).hexdigest()

    @property
    def learned_identities(self) -> frozenset[str]:
        """The identities of the episodes and the videos that a run on this data learns from."""
        return frozenset(map(identity_of, chain(self.videos, *self.episodes.values())))

    def _choose(self, task: str, of_task: list[EpisodeInDataset]) -> list[EpisodeInDataset]:
        if not of_task:
            raise InputError(
                f"With data.held_out_share={self._held_out_share:g}, none is left of {task}'s "
                "episodes to learn from. Lower it, to 0 if need be."
            )
        demos = self._demos
        if demos is None:
            return of_task
        whole = [pair for pair in of_task if pair[1].complete]
        if len(whole) < demos:
            raise InputError(
                f"The data has {len(whole)} whole episodes of {task}, not {demos}. Lower --demos."
            )
        chosen = sorted(whole, key=lambda pair: pair[1].success is False)[:demos]
        if failed := sum(entry.success is False for _, entry in chosen):
            log.warning("%d of the %d demonstrations of %s are failures.", failed, demos, task)
        return chosen

    @property
    def sha256(self) -> str:
        checksums = (dataset.sha256 for dataset in (*self.datasets, *self.video_datasets))
        return hashlib.sha256("".join(checksums).encode()).hexdigest()

    def require_checksum(self, sha256: str | None) -> None:
        if sha256 not in (None, self.sha256):
            paths = ", ".join(str(d.path) for d in (*self.datasets, *self.video_datasets))
            raise InputError(
                f"The data in {paths} is not what this run was made with. Give data.paths=[DIR] "
                "if it has moved; for a new run on other data, remove data.sha256."
            )

    @property
    def entries(self) -> list[Entry]:
        return [entry for of_task in self.episodes.values() for _, entry in of_task]

    @property
    def rows_by_shard(self) -> list[int]:
        shards = filter(None, [*self.episodes.values(), self.videos])
        return [sum(entry.steps + 1 for _, entry in pairs) for pairs in shards]

    def learning_returns(self) -> list[float]:
        """Returns for each episode the sum of the rewards that it stores."""
        pairs = (pair for of_task in self.episodes.values() for pair in of_task)
        return [float(d.read(entry).columns["rewards"].sum(dtype=float)) for d, entry in pairs]

    def _action_slice(self, name: str) -> tuple[int, int]:
        """Returns where a task's actions start, and the size of all actions. Each domain's actions
        get a slice of their own, and are zero elsewhere."""
        return self._starts[_domain(name, self.tasks[name].spec)], self.spec.action_size

    def require_columns(self, schema: Schema) -> None:
        """Refuses data that cannot serve the extra columns that an agent declares."""
        if schema.writable:
            raise InputError(
                f"The agent writes to the column {schema.writable[0]}, and datasets are read-only. "
                "Train it online without data, or declare the column without `writable`."
            )
        pairs = chain(self.videos, *self.episodes.values())
        for dataset, task in dict.fromkeys((dataset, entry.task) for dataset, entry in pairs):
            schema.require_served_by(dataset.tasks[task].columns, f"the dataset {dataset.path}")

    def shards(
        self, seed_of: Callable[[int], np.random.SeedSequence], schema: Schema = NO_EXTRAS
    ) -> list[DatasetShard]:
        """Returns a shard for each task, and then one for any videos."""
        parts = [
            (task.spec, self.episodes[name], self._action_slice(name))
            for name, task in self.tasks.items()
        ]
        videos = [(self.spec, self.videos, None)] if self.videos else []
        first_rows = [0, *accumulate(self.rows_by_shard)]
        return [
            DatasetShard(spec, episodes, seed_of(n), action_slice, first_rows[n], schema)
            for n, (spec, episodes, action_slice) in enumerate([*parts, *videos])
        ]

    def demonstrations(self, on_episode: Callable[[], None] = lambda: None) -> Demonstrations:
        """The episodes that are learned from with their actions."""
        episodes, row = [], 0
        for name, task in self.tasks.items():
            for dataset, entry in self.episodes[name]:
                rows = slice(row, row + entry.steps)
                place = self._action_slice(name)
                episodes.append(Demonstration(dataset, entry, task.spec, rows, place))
                row = rows.stop + 1
        return Demonstrations(episodes, row, on_episode)
