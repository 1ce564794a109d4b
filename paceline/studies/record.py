"""A study's `samples.json`, which holds all that it has measured and what it has yet to."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from paceline.studies.samples import Sample, TargetRun
from paceline.studies.setups import Setup
from paceline_base.errors import InputError
from paceline_services.system.files import write_json

STUDY_FORMAT = 2
RECORD_NAME = "samples.json"
Measured = TypeVar("Measured", Sample, TargetRun)


def is_study(folder: str | os.PathLike[str]) -> bool:
    return (Path(folder).expanduser() / RECORD_NAME).is_file()


@dataclass
class Record:
    """A study as it is stored.

    Attributes:
        identity: What all of its samples share: the task, the settings, the windows' lengths, the
            names of the varied settings and the target score.
        keys: The varied settings, as its last command named them.
        counts: The numbers of actors at which its last command measures each setup.
        repeats: How many repeats its last command asked for.
    """

    folder: Path
    identity: dict[str, Any]
    keys: list[str] = field(default_factory=list)
    counts: dict[Setup, list[int]] = field(default_factory=dict)
    repeats: int = 0
    samples: list[Sample] = field(default_factory=list)
    target_runs: list[TargetRun] = field(default_factory=list)

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> "Record":
        path = Path(folder).expanduser() / RECORD_NAME
        if not path.is_file():
            raise InputError(
                f"{folder} is not a study: it has no {RECORD_NAME}. Give the folder that a study's "
                "--out named."
            )
        try:
            stored = json.loads(path.read_bytes())
            if (version := int(stored["format"])) <= STUDY_FORMAT:
                return cls(
                    path.parent,
                    {"varied": [], "target_score": None} | stored["study"],  # Format 1 has neither.
                    stored.get("keys", []),
                    {Setup(**own["setup"]): own["actors"] for own in stored.get("planned", [])},
                    stored.get("repeats", 0),
                    [Sample(**sample) for sample in stored["samples"]],
                    [TargetRun(**run) for run in stored.get("target_runs", [])],
                )
        except (ValueError, KeyError, TypeError, RecursionError):
            raise InputError(f"{path} is damaged. Restore it, or choose another --out.") from None
        raise InputError(f"{path} has format {version}, from a newer Paceline. Upgrade Paceline.")

    def continued(self) -> "Record":
        """Returns this new record with the measurements that its folder already holds."""
        if not is_study(self.folder):
            if self.folder.exists() and any(p.name != ".lock" for p in self.folder.glob("*")):
                raise InputError(f"{self.folder} holds files, and no study. Choose another --out.")
            return self
        stored = Record.open(self.folder)
        if stored.identity != self.identity:
            raise InputError(
                f"{self.folder} holds a study with another task, other settings, other varied keys "
                "or another target score. Repeat its command, or choose another --out."
            )
        samples, runs = self._in_key_order(stored.samples), self._in_key_order(stored.target_runs)
        return replace(self, samples=samples, target_runs=runs)

    def _in_key_order(self, measured: list[Measured]) -> list[Measured]:
        """Orders each one's varied settings as this command does, which an earlier one may not."""
        return [
            replace(one, varied={key: one.varied[key] for key in self.keys if key in one.varied})
            for one in measured
        ]

    @property
    def target_score(self) -> float | None:
        return self.identity["target_score"]

    def missing(self, measured: list[Measured]) -> list[tuple[int, Setup, int]]:
        """Returns the repeat, setup and actors of each planned measurement not among these."""
        done = {(one.repeat, one.setup, one.actors) for one in measured}
        return [
            (repeat, setup, actors)
            for repeat in range(self.repeats)
            for setup, counts in self.counts.items()
            for actors in counts
            if (repeat, setup, actors) not in done
        ]

    def write(self) -> None:
        content = {
            "format": STUDY_FORMAT,
            "study": self.identity,
            "keys": self.keys,
            "planned": [{"setup": asdict(s), "actors": n} for s, n in self.counts.items()],
            "repeats": self.repeats,
            "samples": list(map(asdict, self.samples)),
            "target_runs": list(map(asdict, self.target_runs)),
        }
        write_json(self.folder / RECORD_NAME, content)
