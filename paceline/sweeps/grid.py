"""Reads a sweep file, and expands it into jobs."""

import functools
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from paceline.settings.arguments import overlaid
from paceline.settings.reading import Flat, flatten, parse_tree, read_text
from paceline.settings.resolve import FLAG_KEYS, UserSettings
from paceline.sweeps.axes import combinations, warn_of_joined_distractors
from paceline.sweeps.job import RUN_COMMANDS, Job, with_task_name
from paceline.sweeps.references import for_each_run, with_inputs
from paceline_actors.tasks import parse_tasks
from paceline_base.errors import InputError, prefixed_errors
from paceline_base.section import Section

_NAME = re.compile(r"\w[\w.+-]{0,199}")
_MOST_JOBS = 20_000
_SHORT_KEYS = FLAG_KEYS | {"objective": "aux.name", "demos": "data.demos"}
_SET_BY_THE_SWEEP = ("out", "task", "workflow", "address", "config", "trust", "watcher")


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


def read_sweep(path: Path, overrides: Flat) -> list[Job]:
    """Returns a file's jobs in an order in which they can run. `overrides` win in every run."""
    tree = parse_tree(read_text(path), str(path))
    stages = tree.pop("stages", None) or {"": {}}
    jobs: list[Job] = []
    warn_of_joined_distractors(overrides, "In the options")
    with prefixed_errors(f"{path}: "):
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
            for layer in (stage.settings, *stage.methods.values(), *stage.by_task.values()):
                warn_of_joined_distractors(flatten(layer or {}, "settings"), str(path))
            jobs += _expand(name, stage, overrides, jobs)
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
    by_task = _settings_by_task(stage)
    if stray := by_task.keys() - set(tasks):
        raise InputError(f"by_task has {min(stray)}, and tasks does not. Add it there.")
    is_run, jobs = stage.command in RUN_COMMANDS, []
    seeds: list[Any] = stage.seeds or [0 if is_run else None]
    variants = [
        (task, *variant)
        for task in tasks or [""]
        for variant in _variants(
            stage, task, by_task.get(task, {}), overrides, seeds[0] is not None
        )
    ]
    _require_few_enough(len(earlier) + len(seeds) * len(variants))
    # Seeds are the outer loop, so that a sweep which is half done has every task and method.
    for seed, (task, method, suffix, chosen) in product(seeds, variants):
        label = "+".join(filter(None, (method, suffix)))
        job = Job(name, stage.command, task or None, label, seed, dict(chosen), stage.cpus)
        if stage.command == "eval":
            jobs += for_each_run(job, "" if stage.methods.get(method) else method, earlier)
            _require_few_enough(len(earlier) + len(jobs))
        else:
            jobs.append(with_inputs(job, earlier))
    if len({job.name.lower() for job in jobs}) < len(jobs):
        raise InputError("two tasks, methods or values would share a folder. Rename or drop one.")
    return jobs


def _keys_of(stage: _Stage, layer: dict[str, Any] | None) -> Flat:
    keys: Flat = {}
    for key, value in flatten(layer or {}, "settings").items():
        if (full := _SHORT_KEYS.get(key, key) if stage.command in RUN_COMMANDS else key) in keys:
            raise InputError(f"{full} is set twice, once by its short name. Keep one of the two.")
        keys[full] = value
    return keys


def _settings_by_task(stage: _Stage) -> dict[str, Flat]:
    """Gives each task the settings of all entries that hold it. The narrower entry wins."""
    tasks = {entry: set(parse_tasks([entry])) for entry in stage.by_task}
    keys = {entry: _keys_of(stage, listed) for entry, listed in stage.by_task.items()}
    merged: dict[str, Flat] = {}
    for task in sorted(set().union(*tasks.values())):
        entries = sorted((e for e in tasks if task in tasks[e]), key=lambda e: -len(tasks[e]))
        merged[task] = functools.reduce(overlaid, (keys[entry] for entry in entries))
        for key, value in merged[task].items():
            *others, winner = (entry for entry in entries if key in keys[entry])
            for other in others:
                if keys[other][key] != value and not tasks[winner] < tasks[other]:
                    raise InputError(
                        f"under by_task, {other} and {winner} both hold {task} and differ in "
                        f"{key}. Drop one, or set it in an entry for that task alone."
                    )
    return merged


def _require_few_enough(count: int) -> None:
    if count > _MOST_JOBS:
        raise InputError(
            f"it has {count:,} jobs or more, and a sweep may have {_MOST_JOBS:,}. List fewer "
            "tasks, seeds or values, or split the file."
        )


def _variants(
    stage: _Stage, task: str, of_task: Flat, overrides: Flat, has_seeds: bool
) -> Iterator[tuple[str, str, Flat]]:
    """Yields each method on one task, with the name and options of each combination of values."""
    is_run, is_eval, by_method = stage.command in RUN_COMMANDS, stage.command == "eval", {}
    own_keys = {*_SET_BY_THE_SWEEP, *["seed"] * has_seeds} - {*["task"] * is_eval}

    shared = _keys_of(stage, stage.settings)
    for method in stage.methods or [""]:
        by_method[method] = overlaid(shared, _keys_of(stage, stage.methods.get(method)))
    for key in of_task:
        if len({repr(options.get(key)) for options in by_method.values()}) > 1:
            raise InputError(
                f"the methods differ in {key}, and by_task sets it for all of them on {task}. Drop "
                "it there, or give that task a stage of its own."
            )
    for method, own in by_method.items():
        options = overlaid(overlaid(own, of_task), _keys_of(stage, overrides) if is_run else {})
        if clash := options.keys() & own_keys:
            raise InputError(
                f"the sweep itself sets {min(clash)}. Use tasks and seeds, or drop it."
            )
        if not is_eval:  # An eval job takes the task of its run.
            options = with_task_name(options, task)
        for suffix, chosen in combinations(options) if is_run or is_eval else [("", options)]:
            yield method, suffix, chosen
