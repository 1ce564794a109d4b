"""Other people's runs, seed by seed, and where ours lie among them."""

import csv
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from paceline.reports.groups import Group
from paceline.reports.published import has_env_of
from paceline.reports.runs import Result
from paceline.settings.reading import flatten
from paceline.settings.resolve import Layer, UserSettings

BAND_PERCENTILES = (5, 50, 95)
_FOLDER = Path(__file__).with_name("reference_runs")
_OTHER_EXPERIENCE = ("encoder", "init_from", "data.paths")
_LEARNING_KEYS = (
    *("agent.", "aux.name", "learner.batch_size", "eval.episodes", "replay.capacity"),
    *("replay.samples_per_insert", "replay.warmup_steps", "replay.priority_exponent"),
    *("replay.importance_start", "replay.importance_end"),
)
_AGARWAL, _SCHWARZER = "Agarwal et al., 2021", "Schwarzer et al., 2023"


@dataclass(frozen=True)
class Method:
    credit: str
    agent: str | None = None  # Paceline's name for it.
    settings: dict[str, Any] = field(default_factory=dict)  # With which `paper` comes nearest.


_METHODS = {
    "DER": Method(_AGARWAL, "rainbow", {"preset": "dopamine-der"}),
    "DrQ": Method(_AGARWAL),
    "DrQ-eps": Method(_AGARWAL),
    "SPR": Method(_AGARWAL, "spr"),
    "BBF-RR2": Method(_SCHWARZER, "bbf", {"replay.samples_per_insert": 64}),
    "BBF-RR8": Method(_SCHWARZER, "bbf"),
    "DrQ-v2": Method("Yarats et al., 2022", "drqv2"),
}


@functools.cache
def published_runs() -> dict[str, dict[str, dict[int, np.ndarray]]]:
    """Returns each published run's score: by task, then by method, then by frames."""
    found: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for path in sorted(_FOLDER.glob("*.csv")):
        suite = "dmc" if path.name.startswith("dmc") else "atari"
        for row in csv.DictReader(path.read_text().splitlines()):
            by_frames = found[f"{suite}:{row['task']}"][row["method"]]
            by_frames[int(row["frames"])].append(float(row["score"]))
    return {
        task: {
            method: {frames: np.array(by_frames[frames]) for frames in sorted(by_frames)}
            for method, by_frames in methods.items()
        }
        for task, methods in found.items()
    }


@dataclass(frozen=True)
class Reference:
    """A published method's runs on a task, beside a group of ours."""

    group: Group
    method: str
    scores: dict[int, np.ndarray]  # By frames.

    @property
    def name(self) -> str:
        return f"{self.method} ({_METHODS[self.method].credit})"

    @property
    def shared_frames(self) -> int | None:
        """The last mark after the start that these runs and all of ours have."""
        ours = (set(result.curve[:, 0].astype(int).tolist()) for result in self.group.scored)
        return max(set(self.scores).intersection(*ours), default=0) or None

    def both_sides(self) -> tuple[np.ndarray, np.ndarray]:
        """Our scores and theirs, at that mark."""
        frames = self.shared_frames
        assert frames is not None
        ours = [run.curve[run.curve[:, 0] == frames, 2][0] for run in self.group.scored]
        return np.array(ours), self.scores[frames]

    def differences(self) -> list[str]:
        """The settings in which our runs are not Paceline's version of that method."""
        method, ours = _METHODS[self.method], self.group.scored[0].settings
        if method.agent != ours["agent.name"]:
            return ["agent.name"]
        asked = {"task": self.group.task, "preset": "paper", "agent.name": method.agent}
        request = UserSettings(Layer(None, asked | method.settings | {"learner.device": "cpu"}))
        config = request.resolve(discrete=self.group.task.startswith("atari:"))
        theirs = flatten(config.used_settings(), self.method)
        keys = (key for key in theirs if key.startswith(_LEARNING_KEYS) and key in ours)
        # DrQ-v2's published encoder lacks only one row and one column of padding.
        if ours["agent.encoder"] == "drqv2-cropped":
            ours = ours | {"agent.encoder": "drqv2"}
        return [key for key in keys if ours[key] != theirs[key]]


def _shares_protocol(result: Result) -> bool:
    is_from_scratch = not any(result.settings.get(key) for key in _OTHER_EXPERIENCE)
    return result.workflow == "train" and is_from_scratch and has_env_of("paper", result)


def references_of(group: Group) -> list[Reference]:
    """The runs of the group's own agent. If there are none, those of every method."""
    methods = published_runs().get(group.task, {})
    if not (methods and group.scored and _shares_protocol(first := group.scored[0])):
        return []
    alike = [name for name in methods if _METHODS[name].agent == first.settings["agent.name"]]
    return [Reference(group, name, methods[name]) for name in alike or methods]
