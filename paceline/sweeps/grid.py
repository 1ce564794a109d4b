"""Reads a sweep file, and expands it into jobs."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from paceline.settings.reading import Flat, flatten, is_keyword_argument, parse_tree, read_text
from paceline.settings.resolve import FIXED_SECTIONS, FLAG_KEYS, UserSettings
from paceline_actors.tasks import parse_tasks
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_base.section import Section
from paceline_learner.agents.registry import AGENTS
from paceline_learner.objectives.registry import OBJECTIVES

_NAME = re.compile(r"\w[\w.+-]{0,199}")
_MOST_COMBINATIONS = 1000
_MOST_JOBS = 20_000
_REFERENCE = re.compile(r"\$([^/]+)(?:/(.+))?")
_SHORT_KEYS = FLAG_KEYS | {"objective": "aux.name", "demos": "data.demos"}
_SET_BY_THE_SWEEP = ("out", "task", "workflow", "address", "config", "trust", "watcher")
_DATA_KEYS = ("data", "data.videos")  # Each takes several datasets.
DATA_FUNCTIONS = {"collect": "collect_data", "export": "export_data", "import": "import_data"}
RUN_COMMANDS = ("train", "pretrain", "imitate", "offline")


class _Stage(Section):
    description: str = ""
    command: Literal[
        "train", "pretrain", "imitate", "offline", "probe", "collect", "export", "import"
    ] = "train"
    tasks: list[str] = Field([])
    seeds: list[int] = Field([])
    methods: dict[str, dict[str, Any] | None] = Field({})
    settings: dict[str, Any] = Field({})
    by_task: dict[str, dict[str, Any]] = Field({})
    cpus: int | None = Field(None, ge=1)

    @field_validator("tasks", "seeds", mode="before")
    @classmethod
    def _one_or_several(cls, value: Any) -> Any:
        return value.replace(",", " ").split() if isinstance(value, str) else value


@dataclass(frozen=True)
class Job:
    stage: str  # Empty, as a method may be, if the file names none.
    command: str
    task: str | None
    method: str
    seed: int | None
    options: Flat
    cpus: int | None
    inputs: dict[str, list["Job"]] = field(default_factory=dict)  # By the option that names them.

    @property
    def name(self) -> str:
        """The job's folder within the sweep's."""
        task, seed = slug(self.task or ""), f"seed-{self.seed}"
        parts = (self.stage, task, self.method, "" if self.seed is None else seed)
        return "/".join(filter(None, parts)) or self.command

    @property
    def needs(self) -> list["Job"]:
        return [job for jobs in self.inputs.values() for job in jobs]

    def arguments(self, folder: Path) -> Flat:
        """The arguments for its function of the Python API."""
        options = dict(self.options)
        for key, jobs in self.inputs.items():
            paths = [str(folder / job.name) for job in jobs]
            options[key] = paths if key in _DATA_KEYS else paths[0]
        if self.task and self.command != "export":
            options["task"] = self.task
        if self.seed is not None and self.command not in ("export", "import"):
            options["probe.seed" if self.command == "probe" else "seed"] = self.seed
        return options | {"out": str(folder / self.name)}


def read_sweep(path: Path, overrides: Flat) -> list[Job]:
    """A file's jobs, in an order in which they can run. `overrides` go to every run, and win."""
    tree = parse_tree(read_text(path), str(path))
    stages = tree.pop("stages", None) or {"": {}}
    jobs: list[Job] = []
    try:
        if not isinstance(stages, dict) or not all(isinstance(s, dict) for s in stages.values()):
            raise InputError("stages should hold a name for each stage, with its keys under it.")
        if "" not in stages and (
            misplaced := tree.keys() - {"description", "tasks", "seeds", "cpus"}
        ):
            raise InputError(f"with stages, {min(misplaced)} belongs in a stage. Move it there.")
        for name, keys in stages.items():
            given = {key: value for key, value in (tree | keys).items() if value is not None}
            if isinstance(methods := given.get("methods"), str) and methods.startswith("$"):
                given["methods"] = _methods_of(methods[1:], jobs)
            stage = UserSettings().validate(f"stages.{name}." if name else "", _Stage, given)
            jobs += _expand(name, stage, overrides, jobs)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return jobs


def _methods_of(stage: str, earlier: list[Job]) -> dict[str, None]:
    if not (names := [job.method for job in earlier if job.stage == stage and job.method]):
        raise InputError(f"methods: ${stage} is no earlier stage with methods. List them.")
    return dict.fromkeys(names)


def _expand(name: str, stage: _Stage, overrides: Flat, earlier: list[Job]) -> list[Job]:
    for listed in filter(None, [name, *stage.methods]):
        if not _NAME.fullmatch(listed):
            raise InputError(f"{listed!r} names a folder. Use letters, digits and . + - _ alone.")
    if len(set(stage.seeds)) < len(stage.seeds):
        raise InputError("a seed is listed twice. Keep one.")
    tasks = parse_tasks(stage.tasks)
    by_task = {
        task: listed for text, listed in stage.by_task.items() for task in parse_tasks([text])
    }
    if stray := by_task.keys() - set(tasks):
        raise InputError(f"by_task has {min(stray)}, and tasks does not. Add it there.")
    is_run, jobs = stage.command in RUN_COMMANDS, []
    seeds: list[Any] = stage.seeds or [0 if is_run else None]
    variants = [
        (task, label, chosen)
        for task in tasks or [""]
        for label, chosen in _variants(
            stage, task, by_task.get(task), overrides, seeds[0] is not None
        )
    ]
    if (count := len(earlier) + len(seeds) * len(variants)) > _MOST_JOBS:
        raise InputError(
            f"it has {count:,} jobs or more, and a sweep may have {_MOST_JOBS:,}. List fewer "
            "tasks, seeds or values, or split the file."
        )
    # Seeds are the outer loop, so that a sweep which is half done has every task and method.
    for seed, (task, label, chosen) in product(seeds, variants):
        job = Job(name, stage.command, task or None, label, seed, dict(chosen), stage.cpus)
        for key, value in chosen.items():
            if isinstance(value, str) and (reference := _REFERENCE.fullmatch(value)):
                job.inputs[key] = _referred(job, key, reference[1], reference[2], earlier)
        jobs.append(job)
    if len({job.name.lower() for job in jobs}) < len(jobs):
        raise InputError("two tasks, methods or values would share a folder. Rename or drop one.")
    return jobs


def _variants(
    stage: _Stage, task: str, of_task: dict[str, Any] | None, overrides: Flat, has_seeds: bool
) -> Iterator[tuple[str, Flat]]:
    """Yields the label and the options of each method and combination of values on one task."""
    is_run, by_method = stage.command in RUN_COMMANDS, {}

    def keys_of(layer: dict[str, Any] | None) -> Flat:
        own_keys = flatten(layer or {}, "settings").items()
        return {_SHORT_KEYS.get(k, k) if is_run else k: v for k, v in own_keys}

    for method in stage.methods or [""]:
        by_method[method] = keys_of(stage.settings) | keys_of(stage.methods.get(method))
    for key in keys_of(of_task):
        if len({repr(options.get(key)) for options in by_method.values()}) > 1:
            raise InputError(
                f"the methods differ in {key}, and by_task sets it for all of them on {task}. Drop "
                "it there, or give that task a stage of its own."
            )
    for method, own in by_method.items():
        options = own | keys_of(of_task) | (keys_of(overrides) if is_run else {})
        if clash := options.keys() & {*_SET_BY_THE_SWEEP, *["seed"] * has_seeds}:
            raise InputError(
                f"the sweep itself sets {min(clash)}. Use tasks and seeds, or drop it."
            )
        for key, value in options.items():
            if isinstance(value, str):
                options[key] = value.replace("{task}", task.rpartition(":")[2])
        for suffix, chosen in _combinations(options) if is_run else [("", options)]:
            yield "+".join(filter(None, (method, suffix))), chosen


def _takes_a_list(key: str, options: Flat) -> bool:
    section, _, name = key.rpartition(".")
    classes = [FIXED_SECTIONS.get(section)]
    if (owner := section.partition(".")[0]) in ("agent", "aux"):
        registry, named = AGENTS if owner == "agent" else OBJECTIVES, options.get(f"{owner}.name")
        paths = re.findall(r"[\w.]+:\w+", str(named))  # No built-in method takes a list.
        classes = [registry.config_class(path) for path in paths]
    fields = [kind.model_fields[name] for kind in classes if kind and name in kind.model_fields]
    return key == "data" or any(
        re.search(r"list|tuple|Sequence", str(f.annotation)) for f in fields
    )


def _combinations(options: Flat) -> list[tuple[str, Flat]]:
    """Returns the options for each choice among the listed values, with a name that can be a
    folder's."""
    axes = {
        key: values
        for key, values in options.items()
        if isinstance(values, list)
        and not is_keyword_argument(key)
        and (not _takes_a_list(key, options) or any(isinstance(value, list) for value in values))
    }
    if not 0 < math.prod(map(len, axes.values())) <= _MOST_COMBINATIONS:
        raise InputError(
            f"the lists of {', '.join(axes)} must give from 1 to {_MOST_COMBINATIONS} combinations."
        )
    combinations = []
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        words = [f"{key.removesuffix('.name')}-{value}" for key, value in chosen.items()]
        name = "+".join(re.sub(r"[^\w.-]+", "_", word).strip("_") for word in words)
        combinations.append((name, options | chosen))
    return combinations


def _referred(job: Job, key: str, stage: str, method: str | None, earlier: list[Job]) -> list[Job]:
    """Returns the jobs of an earlier stage that have this job's task, and its seed and method if
    the stage has several."""
    found = [other for other in earlier if other.stage == stage and method in (None, other.method)]
    if not found:
        raise InputError(f"{key}: {job.options[key]} is no earlier stage, or no method of one.")
    if job.task:
        found = [other for other in found if other.task in (None, job.task)]
    if job.seed is not None and len({other.seed for other in found}) > 1:
        found = [other for other in found if other.seed == job.seed]
    if len({other.method for other in found}) > 1:
        found = [other for other in found if other.method == job.method]
    if not found or (len(found) > 1 and key not in _DATA_KEYS):
        raise InputError(
            f"for {job.name}, {key}: {job.options[key]} matches {len(found)} jobs. Give both "
            f"stages the same tasks and seeds, or name a method, as in ${stage}/METHOD."
        )
    return found
