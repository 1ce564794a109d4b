"""The episodes that a run learns from: some tasks of some datasets, with one action space."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from paceline_base.errors import InputError
from replay.datasets.shard import DatasetShard
from replay.datasets.store import Dataset, Entry, TaskInfo
from replay.spec import EnvSpec

log = logging.getLogger(__name__)


def _domain(task: str, spec: EnvSpec) -> tuple[str, int]:
    """Tasks of one domain move the same body, so their actions mean the same."""
    suite = task.partition(":")[0]
    return {"dmc": task.partition("_")[0], "metaworld": suite}.get(suite, task), spec.action_size


def _looks(name: str, task: TaskInfo) -> str:
    actions = "discrete" if task.spec.discrete else "continuous"
    frames = task.spec.observation_text
    return f"{name} has {frames} and {actions} actions"


class Mixture:
    def __init__(
        self,
        datasets: Sequence[Dataset],
        tasks: Sequence[str] = (),
        demos: int | None = None,
    ) -> None:
        """With no `tasks`, all of them. `demos` keeps so many episodes of each."""
        self.datasets = datasets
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
        self.episodes = {name: self._choose(name, demos) for name in self.tasks}
        first = next(iter(self.tasks.values())).spec
        self._starts: dict[tuple[str, int], int] = {}
        for name, task in self.tasks.items():
            self._starts.setdefault(_domain(name, task.spec), sum(n for _, n in self._starts))
        size = sum(size for _, size in self._starts)
        self.spec = replace(first, action_size=size)

    def _add(self, dataset: Dataset, name: str, task: TaskInfo) -> None:
        first_name, first = next(iter(self.tasks.items()), (name, task))
        if _looks("", first) != _looks("", task):
            raise InputError(
                f"These cannot be mixed: {_looks(first_name, first)}, but in {dataset.path} "
                f"{_looks(name, task)}. Collect both with the same env settings, or use --task."
            )
        known = self.tasks.setdefault(name, task)
        repeats = [info.env.get("action_repeat") for info in (known, task)]
        if known.spec.action_size != task.spec.action_size or repeats[0] != repeats[1]:
            raise InputError(
                f"{name} has other actions or another action repeat in {dataset.path} than in the "
                "dataset before. Use one of the two."
            )

    def _choose(self, task: str, demos: int | None) -> list[tuple[Dataset, Entry]]:
        of_task = [(d, entry) for d in self.datasets for entry in d.entries if entry.task == task]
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
        return hashlib.sha256("".join(d.sha256 for d in self.datasets).encode()).hexdigest()

    @property
    def entries(self) -> list[Entry]:
        return [entry for of_task in self.episodes.values() for _, entry in of_task]

    @property
    def rows_by_task(self) -> list[int]:
        return [sum(entry.steps + 1 for _, entry in pairs) for pairs in self.episodes.values()]

    def learning_returns(self) -> list[float]:
        """Each episode's sum of the rewards that it stores."""
        pairs = (pair for of_task in self.episodes.values() for pair in of_task)
        return [float(dataset.read(entry)[1][2].sum(dtype=float)) for dataset, entry in pairs]

    def shards(self, seed_of: Callable[[int], np.random.SeedSequence]) -> list[DatasetShard]:
        """One for each task. Each domain's actions get a slice of their own, and zero elsewhere."""
        return [
            DatasetShard(
                task.spec,
                self.episodes[name],
                seed_of(index),
                (self._starts[_domain(name, task.spec)], self.spec.action_size),
            )
            for index, (name, task) in enumerate(self.tasks.items())
        ]
