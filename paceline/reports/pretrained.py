"""Joins the runs that start from a pretrained encoder to what was measured of that encoder."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from paceline.reports.comparison import Comparison
from paceline.reports.findings import Findings
from paceline.reports.groups import Group
from paceline.reports.runs import Result
from paceline_services.records.directory import RunDirectory
from paceline_services.records.sweep_file import LEDGER

RANK = "Feature rank"
SIMILARITY = "Cosine of prediction and target"
PROBE_SCORES = {"action_f1": "Action F1", "action_r2": "Action R2", "reward_f1": "Reward F1"}


@dataclass
class Pretraining:
    """A finished pretraining run, and its probes on episodes that it did not learn from."""

    run: Result
    probes: list[dict[str, Any]]

    @cached_property
    def similarity(self) -> float | None:
        """The mean cosine between SimTPR's predictions and their targets, at the end."""
        path = RunDirectory(self.run.path).metrics
        if self.run.settings.get("aux.similarity") != "cosine" or not path.is_file():
            return None
        lines = [line for line in path.read_bytes().splitlines() if b'"loss/similarity"' in line]
        return 1 - json.loads(lines[-1])["loss/similarity"] / 2 if lines else None


@dataclass(frozen=True)
class Start:
    """Holds one method's seeds on one task, and the distinct encoders that they start from."""

    group: Group
    encoders: list[Pretraining]

    @property
    def probes(self) -> list[dict[str, Any]]:
        """The encoders' probes on this task, or none unless every encoder has one."""
        found = [[p for p in e.probes if p["task"] == self.group.task] for e in self.encoders]
        return [probe for probes in found for probe in probes] if all(found) else []

    @property
    def measures(self) -> dict[str, float]:
        """The mean over the encoders of each measure that all of them have."""
        values: dict[str, list[Any]] = {
            RANK: [encoder.run.summary.get("feature_rank") for encoder in self.encoders],
            SIMILARITY: [encoder.similarity for encoder in self.encoders],
            **{name: [p.get(key) for p in self.probes] for key, name in PROBE_SCORES.items()},
        }
        return {name: fmean(own) for name, own in values.items() if own and None not in own}


def mean_measures(starts: list[Start]) -> dict[str, float]:
    """Returns the mean over a method's tasks of each measure that all of them have."""
    first, *_ = every = [start.measures for start in starts]
    shared = (name for name in first if all(name in own for own in every))
    return {name: fmean(own[name] for own in every) for name in shared}


def _folder_of(encoder: str) -> Path:
    path = Path(encoder)
    return path.parent if path.suffix == ".safetensors" else path


def _places_of_encoder(run: Result, stored: Path) -> list[Path]:
    """Returns where a run's encoder may be now. An earlier stage's moves with its sweep."""
    if not str(run.settings["encoder"]).startswith("$"):
        return [stored.resolve()]
    sweep = next(folder for folder in run.path.parents if (folder / LEDGER).is_file())
    return [sweep.joinpath(*stored.parts[start:]) for start in range(1, len(stored.parts))]


def starts_of(findings: Findings, comparison: Comparison) -> dict[str, list[Start]]:
    """Returns a `Start` for each task, of each method all of whose encoders are in the report."""
    finished = {
        run.path: run
        for group in findings.groups
        for run in group.results
        if run.workflow == "pretrain" and run.status == "finished"
    }
    probes: dict[Path, list[dict[str, Any]]] = {}
    for probe in (probe for probe in findings.probes if probe["is_unseen_by_encoder"]):
        probes.setdefault(_folder_of(probe["encoder"]), []).append(probe)

    def start_of(group: Group) -> Start | None:
        encoders = {}
        for source, run in {run.encoder_source: run for run in group.scored}.items():
            places = _places_of_encoder(run, _folder_of(source)) if source else []
            if not source or not (path := next(filter(finished.__contains__, places), None)):
                return None
            own = [probe for name in {path, _folder_of(source)} for probe in probes.get(name, [])]
            encoders[path] = Pretraining(finished[path], own)
        return Start(group, list(encoders.values()))

    found = {}
    for label in findings.style.in_order(comparison.groups) if finished else ():
        starts = list(filter(None, map(start_of, comparison.groups[label])))
        if len(starts) == len(comparison.tasks):
            found[label] = starts
    return found
