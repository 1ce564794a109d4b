"""Reads a sweep file, and expands it into jobs."""

import logging
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from paceline.settings.reading import Flat, flatten, is_keyword_argument, parse_tree, read_text
from paceline.settings.resolve import FIXED_SECTIONS, FLAG_KEYS, UserSettings
from paceline_actors.distractor_names import canonical_distractors
from paceline_actors.tasks import parse_tasks
from paceline_base.errors import InputError
from paceline_base.names import slug
from paceline_base.section import Section
from paceline_learner.agents.registry import AGENTS
from paceline_learner.objectives.registry import OBJECTIVES

log = logging.getLogger(__name__)
_NAME = re.compile(r"\w[\w.+-]{0,199}")
_MOST_COMBINATIONS = 1000
_MOST_JOBS = 20_000
_REFERENCE = re.compile(r"\$([^/]+)(?:/(.+))?")
_SHORT_KEYS = FLAG_KEYS | {"objective": "aux.name", "demos": "data.demos"}
_SET_BY_THE_SWEEP = ("out", "task", "workflow", "address", "config", "trust", "watcher")
_DATA_KEYS = ("data", "data.videos")  # Each takes several datasets.
DATA_FUNCTIONS = {"collect": "collect_data", "export": "export_data", "import": "import_data"}
_DISTRACTORS_KEY = "env.distractors"
RUN_COMMANDS = ("train", "pretrain", "imitate", "offline")


class _Stage(Section):
    description: str = ""
    command: Literal[
        "train", "pretrain", "imitate", "offline", "eval", "probe", "collect", "export", "import"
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
        if self.task and self.command not in ("export", "eval"):
            options["task"] = self.task
        if self.seed is not None and self.command not in ("export", "import", "eval"):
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
            _warn_of_joined_distractors(path, stage, overrides)
            jobs += _expand(name, stage, overrides, jobs)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return jobs


def _warn_of_joined_distractors(path: Path, stage: _Stage, overrides: Flat) -> None:
    """Most lists in a sweep give a job for each value, so this one is easily misread."""
    for layer in (stage.settings, *stage.methods.values(), *stage.by_task.values(), overrides):
        given = flatten(layer or {}, "settings").get(_DISTRACTORS_KEY)
        if isinstance(given, list) and len(given) > 1 and not _is_axis(_DISTRACTORS_KEY, given, {}):
            log.warning(
                "%s: %s: [%s] is one value, with all of them at once. Write %s to say so, or [%s] "
                "for a job of each.",
                *(path, _DISTRACTORS_KEY, ", ".join(map(str, given)), _one_spelling(given)),
                ", ".join(f"[{kind}]" for kind in given),
            )


def _one_spelling(distractors: Any) -> str:
    try:
        return canonical_distractors(distractors)
    except ValueError as error:
        raise InputError(f"{_DISTRACTORS_KEY}={distractors} is not valid: {error}.") from None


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
        (task, *variant)
        for task in tasks or [""]
        for variant in _variants(stage, task, by_task.get(task), overrides, seeds[0] is not None)
    ]
    _require_few_enough(len(earlier) + len(seeds) * len(variants))
    # Seeds are the outer loop, so that a sweep which is half done has every task and method.
    for seed, (task, method, suffix, chosen) in product(seeds, variants):
        label = "+".join(filter(None, (method, suffix)))
        job = Job(name, stage.command, task or None, label, seed, dict(chosen), stage.cpus)
        if stage.command == "eval":
            jobs += _for_each_run(job, "" if stage.methods.get(method) else method, earlier)
            _require_few_enough(len(earlier) + len(jobs))
            continue
        for key, value in chosen.items():
            if isinstance(value, str) and (reference := _REFERENCE.fullmatch(value)):
                job.inputs[key] = _referred(job, key, reference[1], reference[2], earlier)
        jobs.append(job)
    if len({job.name.lower() for job in jobs}) < len(jobs):
        raise InputError("two tasks, methods or values would share a folder. Rename or drop one.")
    return jobs


def _require_few_enough(count: int) -> None:
    if count > _MOST_JOBS:
        raise InputError(
            f"it has {count:,} jobs or more, and a sweep may have {_MOST_JOBS:,}. List fewer "
            "tasks, seeds or values, or split the file."
        )


def _for_each_run(job: Job, selector: str, earlier: list[Job]) -> list[Job]:
    """Returns an `eval` job once for each run of the stage that it names, with that run's task,
    method and seed. The job's own task and seed choose among the runs, and so does `selector`
    if it is the name of one of their methods."""
    if not (given := job.options.get("run")):
        raise InputError("eval needs run. Name an earlier $stage, or a run's directory.")
    if not (reference := _REFERENCE.fullmatch(str(given))):
        return [_with_task_name(job)]
    runs = _of_stage(job, "run", reference[1], reference[2], earlier)
    if runs[0].command not in ("train", "imitate", "offline"):
        raise InputError(f"run: {given} has no policy. Name a train, imitate or offline stage.")
    if selector and (own := [run for run in runs if f"{run.method}+".startswith(f"{selector}+")]):
        runs, condition = own, job.method.removeprefix(selector).removeprefix("+")
    else:
        condition = job.method
    runs = [run for run in runs if job.seed in (None, run.seed)]
    if not (runs := [run for run in runs if not job.task or run.task in (None, job.task)]):
        raise InputError(
            f"for {job.name}, run: {given} matches no job. An eval stage's tasks and seeds are "
            "those of its runs: name another task with `task` under its settings."
        )
    return [
        _with_task_name(
            replace(
                job,
                task=job.task or run.task,
                method="+".join(filter(None, (run.method, condition))),
                seed=run.seed,
                inputs={"run": [run]},
            )
        )
        for run in runs
    ]


def _with_task_name(job: Job) -> Job:
    return replace(job, options=_filled(job.options, job.task or ""))


def _filled(options: Flat, task: str) -> Flat:
    name = task.rpartition(":")[2]
    return {k: v.replace("{task}", name) if isinstance(v, str) else v for k, v in options.items()}


def _variants(
    stage: _Stage, task: str, of_task: dict[str, Any] | None, overrides: Flat, has_seeds: bool
) -> Iterator[tuple[str, str, Flat]]:
    """Yields each method on one task, with the name and options of each combination of values."""
    is_run, is_eval, by_method = stage.command in RUN_COMMANDS, stage.command == "eval", {}
    own_keys = {*_SET_BY_THE_SWEEP, *["seed"] * has_seeds} - {*["task"] * is_eval}

    def keys_of(layer: dict[str, Any] | None) -> Flat:
        given = flatten(layer or {}, "settings").items()
        return {_SHORT_KEYS.get(k, k) if is_run else k: v for k, v in given}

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
        if clash := options.keys() & own_keys:
            raise InputError(
                f"the sweep itself sets {min(clash)}. Use tasks and seeds, or drop it."
            )
        options = options if is_eval else _filled(options, task)  # An eval job takes its run's.
        for suffix, chosen in _combinations(options) if is_run or is_eval else [("", options)]:
            yield method, suffix, chosen


def _takes_a_list(key: str, options: Flat) -> bool:
    section, _, name = key.rpartition(".")
    classes = [FIXED_SECTIONS.get(section)]
    if (owner := section.partition(".")[0]) in ("agent", "aux"):
        registry, named = AGENTS if owner == "agent" else OBJECTIVES, options.get(f"{owner}.name")
        paths = re.findall(r"[\w.]+:\w+", str(named))  # No built-in method takes a list.
        classes = [registry.config_class(path) for path in paths]
    fields = [kind.model_fields[name] for kind in classes if kind and name in kind.model_fields]
    return key in ("data", _DISTRACTORS_KEY) or any(
        re.search(r"list|tuple|Sequence", str(f.annotation)) for f in fields
    )


def _is_axis(key: str, value: Any, options: Flat) -> bool:
    """Whether a setting's value is a list that gives a job for each of its items."""
    if not isinstance(value, list) or is_keyword_argument(key):
        return False
    return not _takes_a_list(key, options) or any(isinstance(item, list) for item in value)


def _combinations(options: Flat) -> list[tuple[str, Flat]]:
    """Returns the options for each choice among the listed values, with a name that can be a
    folder's."""
    axes = {key: values for key, values in options.items() if _is_axis(key, values, options)}
    if _DISTRACTORS_KEY in axes:  # So that one value cannot run twice, under two names.
        axes[_DISTRACTORS_KEY] = [*map(_one_spelling, axes[_DISTRACTORS_KEY])]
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


def _of_stage(job: Job, key: str, stage: str, method: str | None, earlier: list[Job]) -> list[Job]:
    found = [other for other in earlier if other.stage == stage and method in (None, other.method)]
    if not found:
        raise InputError(f"{key}: {job.options[key]} is no earlier stage, or no method of one.")
    return found


def _referred(job: Job, key: str, stage: str, method: str | None, earlier: list[Job]) -> list[Job]:
    """Returns the jobs of an earlier stage that have this job's task, and its seed and method if
    the stage has several."""
    found = _of_stage(job, key, stage, method, earlier)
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
