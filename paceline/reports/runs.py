"""Finds runs, and reads what a report needs of each. It imports nothing that they name."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from paceline.reports.agreement import check_agreement
from paceline.reports.eval_file import read_marks
from paceline.reports.marks import scheduled_marks
from paceline.settings.reading import Flat, read_config
from paceline.settings.resolve import CLASS_KEYS, FIXED_SECTIONS
from paceline_actors.tasks import Task, is_scored_by_success
from paceline_base.cell_modules import is_cell_module
from paceline_base.errors import InputError
from paceline_base.names import counted
from paceline_base.registry import Registry
from paceline_base.section import Section
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import AgentConfig
from paceline_learner.objectives.config import ObjectiveConfig, section_of
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.fields import Fields
from paceline_services.planning.config import CONFIG_FORMAT, WORKFLOWS
from paceline_services.records.directory import RunDirectory
from paceline_services.records.finished import last_finished
from paceline_services.records.hub import is_hub_address
from paceline_services.records.sweep_file import LEDGER, Record, read_records

LATE_MARKS = 3
_CHECKSUM_DIGITS = 8


@dataclass
class Result:
    """A run, or a job of a sweep that should have become one."""

    path: Path
    task: str
    seed: int
    status: str
    method: str | None  # As a sweep names it.
    workflow: str
    error: str | None = None
    settings: Flat = field(default_factory=dict)
    summary: dict[str, Any] = field(default_factory=dict)
    # (marks, 3): the mark, its wall seconds, and its score.
    curve: np.ndarray = field(default_factory=lambda: np.empty((0, 3)))
    most_late: int = 0  # The most frames by which an evaluation came after its mark.
    episodes_by_mark: Sequence[int] = ()
    extension_status: str | None = None  # Set if this is what it finished before it was extended.
    cut_at: int | None = None  # The mark at which `--at` ends its curve.
    encoder_source: str | None = None  # The path that `--encoder` had when it ran.
    stage: str = ""  # As a sweep names it.

    @property
    def machine(self) -> str | None:
        """The hardware that it ran on, in words."""
        if not (hardware := self.summary.get("hardware")):
            return None
        cores = f"{counted(hardware['cores'], 'core')} of {hardware['cpu']}"
        return ", ".join(filter(None, (cores, hardware["gpu"])))

    @property
    def unit(self) -> str:
        return "frames" if self.workflow == "train" else "updates"

    @property
    def measure(self) -> str:
        return "success rate" if is_scored_by_success(self.task) else "return"

    @property
    def is_gymnasium(self) -> bool:
        return Task(*self.task.partition(":")[::2]).is_gymnasium

    @property
    def has_successes(self) -> bool:
        """Whether its task says of each episode if it succeeded."""
        return self.measure == "success rate" or self.summary.get("eval_success") is not None

    @property
    def fields(self) -> Fields | None:
        """What the agent observed. Runs of earlier releases did not record it."""
        stored = self.summary.get("observation")
        return Fields.from_json(stored) if stored else None

    @property
    def sees_images(self) -> bool | None:
        """Whether the agent observed an image, or None if the run's records do not say."""
        if fields := self.fields:
            return bool(fields.images)
        pixels = self.settings.get("env.pixels")
        return None if pixels is None and self.is_gymnasium else pixels is not False

    @property
    def cause(self) -> str | None:
        return self.error and self.error.partition("\n")[0]

    @property
    def is_scored(self) -> bool:
        return self.status == "finished" and len(self.curve) > 0

    @property
    def late_score(self) -> float:
        """The mean of the last few marks, which luck moves less. Untrained weights are left out."""
        trained = self.curve[self.curve[:, 0] > 0]
        return float(trained[-LATE_MARKS:, 2].mean())


def _method(record: Record | None) -> str | None:
    if record is None:
        return None
    return "/".join(filter(None, (record["stage"], record["method"]))) or None


def _name_inputs(settings: Flat, record: Record | None) -> None:
    """Names a run's encoder and data by their origin, since each seed's may have its own folder."""
    if record:
        named = {"encoder": "encoder", "init_from": "init_from", "data.paths": "data"}
        named["data.videos"] = "data.videos"
        # The run's own hf:// address names a commit, and the sweep's may name a branch that moved.
        named = {k: o for k, o in named.items() if not is_hub_address(str(settings.get(k)))}
        settings |= {k: record["options"][o] for k, o in named.items() if o in record["options"]}
        if str(settings.get("data.paths")).startswith("$"):  # An earlier stage's, seed by seed.
            settings.pop("data.sha256", None)
    elif (encoder := settings.get("encoder")) and os.path.isfile(file := f"{encoder}/config.yaml"):
        _normalise_settings(theirs := read_config(Path(file)))
        settings |= {f"encoder/{key}": value for key, value in theirs.items()}
        settings["encoder"] = "pretrained"


def objective_names(settings: Flat) -> list[str]:
    return [name.strip() for name in re.split("[,+]", str(settings.get("aux.name", "none")))]


def _kind(built_in: Registry, name: Any, base: type[Section]) -> type[Section]:
    """Returns a method's class of settings, or for a user's own the class that it extends."""
    return built_in.config_class(name) if str(name) in built_in else base


def declared_defaults(settings: Flat) -> Flat:
    """Returns the default of each of Paceline's own keys, in the sections that a run has."""
    sections = {key.partition(".")[0] for key in settings}
    kinds = FIXED_SECTIONS | {"agent": _kind(AGENTS, settings.get("agent.name"), AgentConfig)}
    objectives = objective_names(settings)
    for name in objectives:  # Each of several objectives has a section of its own.
        section = f"aux.{section_of(name)}" if len(objectives) > 1 else "aux"
        kinds[section] = _kind(OBJECTIVES, name, ObjectiveConfig)
    return {
        f"{section}.{name}": declared.default
        for section, kind in kinds.items()
        for name, declared in kind.model_fields.items()
        if section.partition(".")[0] in sections and declared.default != {} and name != "name"
    }


def _normalise_settings(settings: Flat) -> None:
    """Reduces a run's settings to those that tell experiments apart. A key that an older release
    lacked gets its default."""
    for key, default in declared_defaults(settings).items():
        settings.setdefault(key, default)
    # Extending a run writes down where β stops.
    end_step, repeat = settings.get("replay.importance_end_step"), settings.get("env.action_repeat")
    if settings.get("replay.priority_exponent") == 0:
        for key in [key for key in settings if key.startswith("replay.importance_")]:
            del settings[key]
    elif end_step and repeat and end_step == -(-settings["frames"] // repeat):
        settings["replay.importance_end_step"] = None


def _versions_of_code(settings: Flat, summary: dict[str, Any]) -> Flat:
    """Returns, as settings, the code that a run used: two runs that differ in it are no seeds."""
    versions: dict[str, list[str]] = defaultdict(list)
    for change in summary.get("user_code_changes", []):
        versions[change["module"]].append(change["sha256_before"])
    for module, checksum in summary.get("user_code", {}).items():
        versions[module].append(checksum)
    named = {
        f"user_code.{module}": " then ".join(checksum[:_CHECKSUM_DIGITS] for checksum in checksums)
        for module, checksums in versions.items()
        if not is_cell_module(module)  # Its name in the settings is its checksum already.
    }
    if settings.get("agent.name") == "drm":  # It changed in the release that began to record code.
        named["dormancy"] = "after ReLU" if "user_code" in summary else "before ReLU"
    return named


def _assume_unrecorded_code_alike(results: list[Result]) -> None:
    """Gives a run that recorded no checksums those of its method's other runs, if they agree."""
    recorded: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    method_of = {
        result.path: repr([result.settings.get(key) for key in ("task", *CLASS_KEYS)])
        for result in results
    }
    for result in results:
        for key in (key for key in result.settings if key.startswith("user_code.")):
            recorded[method_of[result.path]][key].add(result.settings[key])
    for result in (result for result in results if "user_code" not in result.summary):
        known = recorded[method_of[result.path]]
        result.settings |= {key: min(known[key]) for key in known if len(known[key]) == 1}


def _name_equal_data_alike(results: list[Result]) -> None:
    """Gives datasets with one checksum one path, since one that has moved is the same dataset."""
    paths: dict[str, Any] = {}
    for settings in (result.settings for result in results):
        if checksum := settings.get("data.sha256"):
            settings["data.paths"] = paths.setdefault(checksum, settings.get("data.paths"))


def read_run(
    path: Path, record: Record | None = None, summary: dict[str, Any] | None = None
) -> Result:
    directory = RunDirectory(path)
    settings, summary = read_config(directory.config), summary or directory.read_status()
    if settings.get("format") != CONFIG_FORMAT:
        raise InputError(f"{directory.config} is from a newer Paceline. Upgrade Paceline.")
    task = str(settings.get("task") or summary.get("task", "pretraining"))
    error = summary.get("error") or (record or {}).get("error")
    # A run that was killed could not say so itself.
    status = "failed" if error and summary["status"] == "interrupted" else summary["status"]
    seed, workflow = settings.get("seed", 0), settings.get("workflow", "train")
    result = Result(path, task, seed, status, _method(record), workflow, error, settings, summary)
    result.stage = record["stage"] if record else ""
    result.encoder_source = settings.get("encoder")
    _normalise_settings(settings)
    _name_inputs(settings, record)
    settings |= _versions_of_code(settings, summary)
    if not task.startswith("robot:"):  # No other task has episodes held out.
        settings.pop("data.held_out_share", None)
    by_success = result.measure == "success rate"
    marks = read_marks(directory.eval_csv, needs_success=by_success)
    if result.status == "finished":
        check_agreement(directory, settings, summary, marks)
    frames = [mark.frame for mark in marks]
    scheduled = scheduled_marks(frames, settings, result.status == "finished") if marks else []
    rows = {  # Of two evaluations at one mark, the later counts.
        at: (at, mark.wall_seconds, mark.success if by_success else mark.episode_return)
        for at, mark in zip(scheduled, marks, strict=True)
        if at <= scheduled[-1]
    }
    result.curve = np.array([*rows.values()], float).reshape(-1, 3)
    result.most_late = int(np.subtract(frames, scheduled).max(initial=0))
    result.episodes_by_mark = [len(mark.returns) for mark in marks]
    return result


def _read_last_result(path: Path, record: Record | None) -> Result:
    """Reads a run, or while its extension is unfinished, what it had finished before."""
    result = read_run(path, record)
    if result.status == "finished" or (kept := last_finished(RunDirectory(path))) is None:
        return result
    earlier = read_run(kept.path, record)
    earlier.extension_status = result.status
    return earlier


def _not_begun(path: Path, record: Record) -> Result:
    task, error = record["task"] or "pretraining", record["error"]
    status = "failed" if error else "missing"
    method, command = _method(record), record["command"]
    return Result(path, task, record["seed"], status, method, command, error, stage=record["stage"])


def _is_run(path: Path) -> bool:
    """Returns whether a folder is a run. A config.yaml alone may be another program's."""
    return (path / "config.yaml").is_file() and any(
        (path / name).exists() for name in ("eval.csv", "summary.json", ".lock")
    )


def _walk(path: Path) -> Iterator[Path]:
    yield path
    if not _is_run(path):
        for child in sorted(path.iterdir()):
            if child.is_dir() and not child.is_symlink() and not child.name.startswith("."):
                yield from _walk(child)


def find_results(paths: Sequence[Path]) -> tuple[list[Result], list[dict[str, Any]]]:
    """Returns the runs in these folders, with those that sweeps still lack, and the probes."""
    for path in paths:
        if not path.is_dir():
            raise InputError(
                f"{path} is not a directory. Give runs, or directories that hold some."
            )
    folders = dict.fromkeys(folder for path in paths for folder in _walk(path.resolve()))
    above = (parent for path in paths for parent in path.resolve().parents)
    records = {
        folder / name: record
        for folder in dict.fromkeys([*above, *folders])
        if (folder / LEDGER).is_file()
        for name, record in read_records(folder).items()
    }
    results = [_read_last_result(found, records.get(found)) for found in folders if _is_run(found)]
    _name_equal_data_alike(results)
    _assume_unrecorded_code_alike(results)
    for path, record in records.items():
        is_asked_for = any(path.is_relative_to(found.resolve()) for found in paths)
        if record["command"] in WORKFLOWS and is_asked_for and not _is_run(path):
            results.append(_not_begun(path, record))
    if not results:
        raise InputError(f"There is no run in {', '.join(map(str, paths))}. Check the path.")
    files = [folder / name for folder in folders for name in ("probe.json", "probe/probe.json")]
    return results, [_read_probe(file) for file in dict.fromkeys(files) if file.is_file()]


def _read_probe(path: Path) -> dict[str, Any]:
    try:
        found = {"is_unseen_by_encoder": False} | json.loads(path.read_bytes())
        keys = ("encoder", "task", "is_unseen_by_encoder", "random", *found["random"])
        drawn = {key: found.get(key) for key in ("similarity_by_gap", "trajectories")}
        return {key: found[key] for key in keys} | drawn
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{path} is damaged. Run `paceline probe` again.") from None
