"""Runs a study's measurements, keeping each as it is made, so that an interrupted one continues."""

import json
import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from typing import Any

from paceline.runs.launching import Watcher
from paceline.runs.training import check_options, train
from paceline.settings.reading import flatten
from paceline.studies import results
from paceline.studies.measuring import Measurer, Sample
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError, RunInterrupted
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_atomically

STUDY_FORMAT = 1
MODES = ("fixed", "free-running")
_ENDLESS_FRAMES = 10**12
_OWN_SETTINGS = {
    "frames": _ENDLESS_FRAMES,
    "eval.every_frames": _ENDLESS_FRAMES,
    "eval.at_start": False,
    "checkpoint.every_seconds": _ENDLESS_FRAMES,
    "checkpoint.url": None,
    "serial": False,
}


@dataclass(frozen=True)
class Study:
    points: list[results.Point]
    verdict: str


def study(
    task: str,
    *,
    actors: Sequence[int],
    out: str | os.PathLike[str],
    shards: Sequence[int] = (1,),
    modes: Sequence[str] = MODES,
    repeats: int = 3,
    seconds: float = 20.0,
    settle_seconds: float = 5.0,
    address: str | None = None,
    on_sample: Callable[[Sample], None] = lambda sample: None,
    **options: Any,
) -> Study:
    """Measures throughput at several numbers of actors, as `paceline study` does.

    Args:
        task: A name such as `"dmc:walker_run"`.
        actors: The numbers of actors to measure.
        out: The study's folder. A study that was interrupted there goes on.
        shards: The numbers of replay shards to measure.
        modes: `"fixed"` for the run's replay ratio, `"free-running"` for none, or both.
        repeats: How many runs measure each point.
        seconds: How long each point is measured.
        settle_seconds: How long a run may settle before each measurement.
        address: The address of a Ray cluster to join, or `"auto"`. By default a private Ray starts.
        on_sample: Is called with each measurement.
        **options: The runs' options, as in `train`.

    Returns:
        The study, with its `points` and its `verdict`.
    """
    settings = flatten(options, "the options")
    if clash := settings.keys() & {*_OWN_SETTINGS, "actor.count", "replay.shards"}:
        raise InputError(f"A study sets {min(clash)} itself. Remove it.")
    if not (actors and shards and modes and repeats > 0 and seconds > 0 and settle_seconds >= 0):
        raise InputError("A study needs actor and shard counts, a mode, a repeat and some seconds.")
    if unknown := set(modes) - set(MODES):
        raise InputError(f"Unknown mode {min(unknown)!r}. The choices are {' and '.join(MODES)}.")
    counts, parsed = sorted(set(actors)), parse_task(task)
    settings |= _OWN_SETTINGS
    for count, shard_count in product({counts[0], counts[-1]}, shards):
        config = check_options(task, settings | {"actors": count, "shards": shard_count})
        if "fixed" in modes and config.replay.samples_per_insert is None:
            raise InputError(
                "These settings have no ratio to fix. Give replay.samples_per_insert, or use "
                "--modes free-running."
            )
    folder = RunDirectory(out)
    with folder.locked():
        what = {"task": str(parsed), "settings": settings, "seconds": [settle_seconds, seconds]}
        log = _SampleLog(folder.path, json.loads(json.dumps(what)))

        def keep(sample: Sample) -> None:
            log.add(sample)
            on_sample(sample)

        # Repeats are the outer loop, so that drift in the machine's speed shows as spread.
        for repeat, mode, shard_count in product(range(repeats), modes, sorted(set(shards))):
            done = {
                s.actors
                for s in log.samples
                if (s.repeat, s.mode, s.shards) == (repeat, mode, shard_count)
            }
            if not (left := [count for count in counts if count not in done]):
                continue
            of_run = settings | {"actors": left[0], "shards": shard_count, "seed": repeat}
            if mode == "free-running":
                of_run["replay.samples_per_insert"] = None
            run = folder.path / "runs" / f"{mode}-{shard_count}-shards-{repeat}"
            _measure(
                task, of_run, run, address, Measurer(left, repeat, settle_seconds, seconds, keep)
            )
        points = results.summarise(log.samples, simulated=parsed.suite == "simulated")
        verdict = results.verdict(points)
        write_atomically(folder.path / "study.csv", results.to_csv(points).encode())
        write_atomically(folder.path / "verdict.txt", f"{verdict}\n".encode())
        write_atomically(folder.path / "study.png", results.draw(points, str(parsed)))
    return Study(points, verdict)


def _measure(
    task: str, settings: dict[str, Any], run: Path, address: str | None, measurer: Measurer
) -> None:
    shutil.rmtree(run, ignore_errors=True)  # What an interrupted study left of this run.
    watcher = Watcher(measurer.on_start, measurer.on_status, measurer.stop)
    try:
        train(task, out=run, address=address, watcher=watcher, **settings)
    except RunInterrupted:
        if measurer.counts_left:
            raise
    finally:
        shutil.rmtree(RunDirectory(run).checkpoints, ignore_errors=True)


class _SampleLog:
    def __init__(self, folder: Path, what: dict[str, Any]) -> None:
        self._path, self._what = folder / "samples.json", what
        self.samples: list[Sample] = []
        if not self._path.exists():
            if any(path.name != ".lock" for path in folder.iterdir()):
                raise InputError(f"{folder} holds files, and no study. Choose another --out.")
            self._write()
            return
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["format"] == STUDY_FORMAT and stored["study"] == what:
                self.samples = [Sample(**sample) for sample in stored["samples"]]
                return
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self._path} is damaged. Choose another --out.") from None
        raise InputError(
            f"{folder} holds a study with another task, other settings or a newer format. "
            "Repeat its command, or choose another --out."
        )

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        self._write()

    def _write(self) -> None:
        content = {
            "format": STUDY_FORMAT,
            "study": self._what,
            "samples": list(map(asdict, self.samples)),
        }
        write_atomically(self._path, json.dumps(content, indent=1).encode())
