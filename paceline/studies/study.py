"""Runs a study's measurements, keeping each as it is made, so that an interrupted one continues."""

import hashlib
import json
import math
import os
import random
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

from paceline.reports.folder import ReportFolder
from paceline.runs.launching import Watcher
from paceline.runs.training import train
from paceline.settings.reading import Flat, flatten
from paceline.studies.design import ENDLESS_SETTINGS, OWN_SETTINGS, Design, design_study
from paceline.studies.findings import Study
from paceline.studies.measuring import Measurer
from paceline.studies.page import write_results
from paceline.studies.record import Record
from paceline.studies.samples import Sample, TargetRun
from paceline.studies.setups import MODES, Setup
from paceline.studies.stopping import Stop
from paceline.studies.target import TargetWatch
from paceline_actors.tasks import is_scored_by_success, parse_task
from paceline_base.errors import InputError, RunInterrupted
from paceline_base.registry import refuse_run_on_import
from paceline_base.section import parse_number
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_json

MOST_REPEATS = 100
_POINT_FORMAT = 1
Item = TypeVar("Item")


def study(
    task: str,
    *,
    out: str | os.PathLike[str],
    actors: Sequence[int] | None = None,
    shards: Sequence[int] | None = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    modes: Sequence[str] = MODES,
    repeats: int = 3,
    seconds: float = 20.0,
    settle_seconds: float = 5.0,
    target_score: float | None = None,
    address: str | None = None,
    on_sample: Callable[[Sample], None] = lambda sample: None,
    on_target_run: Callable[[TargetRun], None] = lambda run: None,
    **options: Any,
) -> Study:
    """Measures throughput and cost at every combination of some settings, as `paceline study` does.

    Args:
        task: A name such as `"dmc:walker_run"`.
        out: The study's folder. A study that was interrupted there goes on.
        actors: The numbers of actors to measure. By default it is the preset's number.
        shards: The numbers of replay shards to measure. By default there is one shard.
        vary: The values to measure of any other settings, such as `{"actor.envs": [1, 4]}`.
        modes: `"fixed"` for the run's replay ratio, `"free-running"` for none, or both.
        repeats: How many runs measure each point.
        seconds: How long each point is measured.
        settle_seconds: How long a run may settle before each measurement.
        target_score: Adds runs at each point that train until an evaluation reaches this score, or
            until their `frames` are used up.
        address: The address of a Ray cluster to join, or `"auto"`. By default a private Ray starts.
        on_sample: Is called with each measurement.
        on_target_run: Is called with the outcome of each run to the target score.
        **options: The runs' options, as in `train`.

    Returns:
        The study, with its `points`, its `verdict`, and its model's `checks` and `predictions`.
    """
    refuse_run_on_import()
    _check_amounts(repeats, seconds, settle_seconds)
    settings, has_target = flatten(options, "the options"), target_score is not None
    design = design_study(task, settings, actors, shards, modes, vary or {}, has_target)
    if target_score is not None:
        _check_target(design, target_score)
    identity = {
        "task": str(parse_task(task)),
        "settings": ENDLESS_SETTINGS | OWN_SETTINGS | settings,
        "seconds": [settle_seconds, seconds],
        "varied": sorted(next(iter(design.counts)).varied),
        "target_score": target_score,
    }
    folder, identity = RunDirectory(out), json.loads(json.dumps(identity, default=str))
    with folder.locked():
        record = Record(folder.path, identity, design.keys, design.counts, repeats).continued()
        ReportFolder(folder.path)  # It refuses a folder whose page is someone else's.
        left = record.missing(record.samples)
        targets_left = record.missing(record.target_runs) if has_target else []
        for setup in dict.fromkeys(setup for _, setup, _ in [*left, *targets_left]):
            design.check_in_full(setup, address, has_target)
        record.write()
        runner = _Runner(design, record, address)
        for repeat, setup, counts in shuffled_runs(left):
            runner.measure(setup, counts, repeat, on_sample)
        for repeat, setup, count in _by_repeat(targets_left, lambda run: run[1].label_at(run[2])):
            on_target_run(runner.train_to_target(setup, count, repeat))
        return write_results(record)


def _check_amounts(repeats: int, seconds: float, settle_seconds: float) -> None:
    if repeats not in range(1, MOST_REPEATS + 1):
        raise InputError(f"--repeats {repeats} should be a whole number from 1 to {MOST_REPEATS}.")
    if not 0 < seconds < math.inf:
        raise InputError(f"--seconds {seconds} should be a number above 0, such as 20.")
    if not 0 <= settle_seconds < math.inf:
        raise InputError(f"--settle-seconds {settle_seconds} should be 0 or more, such as 5.")


def _check_target(design: Design, target_score: float) -> None:
    if not math.isfinite(target_score):
        raise InputError(f"--target-score {target_score} should be a finite number, such as 800.")
    for setup in design.counts:
        task = str(parse_task(design.options(setup, None, is_endless=False)["task"]))
        if is_scored_by_success(task) and not 0 <= target_score <= 1:
            raise InputError(
                f"{task} is scored by its success rate, so --target-score should be from 0 to 1."
            )


def _shuffled(items: Iterable[Item], seed: str, name: Callable[[Item], str]) -> list[Item]:
    """Returns an order that stays the same when an interrupted study has fewer items left."""
    return sorted(items, key=lambda item: random.Random(f"{seed} {name(item)}").random())


def _by_repeat(
    runs: list[tuple[int, Setup, Item]], name: Callable[[tuple[int, Setup, Item]], str]
) -> list[tuple[int, Setup, Item]]:
    """Shuffles each repeat's runs anew. Repeats follow each other, so drift shows as spread."""
    return sorted(_shuffled(runs, "", lambda run: f"{run[0]} {name(run)}"), key=lambda run: run[0])


def shuffled_runs(points: list[tuple[int, Setup, int]]) -> list[tuple[int, Setup, list[int]]]:
    """Gathers each repeat's counts of one setup into a run, and shuffles runs and counts."""
    counts = defaultdict(list)
    for repeat, setup, actors in points:
        counts[repeat, setup].append(actors)
    runs = [
        (repeat, setup, _shuffled(own, f"{repeat} {setup.label}", str))
        for (repeat, setup), own in counts.items()
    ]
    return _by_repeat(runs, lambda run: run[1].label)


def _seeded(options: Flat, repeat: int) -> Flat:
    return options | {"seed": int(parse_number(str(options.get("seed", 0)))) + repeat}


@contextmanager
def _stoppable(stop: Stop, run: Path) -> Iterator[None]:
    """Lets the study stop the run that the block trains, and discards that run's checkpoints."""
    try:
        yield
    except RunInterrupted:
        if not stop.is_finished:
            raise
    finally:
        shutil.rmtree(RunDirectory(run).checkpoints, ignore_errors=True)


def _end_if_interrupted(stop: Stop) -> None:
    """Ends the study if a signal came while its run was already stopping."""
    if stop.is_interrupted:
        raise RunInterrupted("Stopped.")


@dataclass(frozen=True)
class _Runner:
    design: Design
    record: Record
    address: str | None

    def measure(
        self, setup: Setup, counts: list[int], repeat: int, on_sample: Callable[[Sample], None]
    ) -> None:
        def keep(sample: Sample) -> None:
            self.record.samples.append(sample)
            self.record.write()
            on_sample(sample)

        settle_seconds, seconds = self.record.identity["seconds"]
        measurer = Measurer(setup, counts, repeat, settle_seconds, seconds, keep)
        # A learner's threads follow from a run's first count, and must not depend on the order.
        options = self.design.options(setup, self.design.counts[setup][-1], is_endless=True)
        watcher = Watcher(measurer.on_start, measurer.on_status, measurer.stop)
        with _stoppable(measurer.stop, run := self._new_folder(setup, repeat)):
            train(out=run, address=self.address, watcher=watcher, **_seeded(options, repeat))
        _end_if_interrupted(measurer.stop)

    def train_to_target(self, setup: Setup, actors: int, repeat: int) -> TargetRun:
        assert self.record.target_score is not None
        watch = TargetWatch(self.record.target_score)
        options = self.design.options(setup, actors, is_endless=False)
        options["watcher"] = Watcher(on_status=watch.on_status, stop=watch.run_stop)
        with _stoppable(watch.run_stop, run := self._new_folder(setup, repeat, actors)):
            train(out=run, address=self.address, callbacks=[watch], **_seeded(options, repeat))
        self.record.target_runs.append(outcome := watch.outcome(setup, actors, repeat))
        self.record.write()
        _end_if_interrupted(watch.run_stop)
        return outcome

    def _new_folder(self, setup: Setup, repeat: int, target_actors: int | None = None) -> Path:
        """Makes a run's folder, with the `point.json` by which `paceline monitor` labels it."""
        name = f"{setup.mode}-{setup.shards}-shards"
        if setup.varied:  # A value may be too long for a folder's name, or hold a slash.
            values = json.dumps(setup.varied, sort_keys=True).encode()
            name += f"-{hashlib.sha256(values).hexdigest()[:8]}"
        point = {"purpose": "rates", "label": setup.label}
        if target_actors:
            name = f"target-{name}-{target_actors}-actors"
            point = {"purpose": "target", "label": setup.label_at(target_actors)}
        run = self.record.folder / "runs" / f"{name}-{repeat}"
        shutil.rmtree(run, ignore_errors=True)  # What an interrupted study left of this run.
        write_json(
            run / "point.json",
            {"format": _POINT_FORMAT, **point, **asdict(setup), "repeat": repeat},
        )
        return run
