"""Other people's runs, seed by seed, and where ours lie among them."""

import csv
import functools
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from paceline.reports.groups import Group
from paceline.reports.published import REFERENCE_FOLDER, env_settings_of
from paceline.reports.published_methods import METHODS, Method
from paceline.settings.reading import flatten
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.distractor_names import NO_DISTRACTORS
from paceline_learner.encoders.config import CROPPED_SUFFIX

BAND_PERCENTILES = (5, 50, 95)
_OTHER_EXPERIENCE = ("encoder", "init_from", "data.paths")
_LEARNING_KEYS = (
    *("agent.", "aux.name", "learner.batch_size", "eval.episodes", "replay.capacity"),
    *("replay.samples_per_insert", "replay.warmup_steps", "replay.priority_exponent"),
    *("replay.importance_start", "replay.importance_end"),
)
# Each of these published encoders lacks only a few rows and columns of padding.
_AS_IF_UNCROPPED = ("drqv2-cropped", "mrq-cropped")


@functools.cache
def published_runs() -> dict[str, dict[str, dict[int, np.ndarray]]]:
    """Returns each published run's score: by task, then by method, then by frames."""
    found: Any = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for file in dict.fromkeys(method.file for method in METHODS):
        methods = {m.name_in_file or m.name: m for m in METHODS if m.file == file}
        for row in csv.DictReader((REFERENCE_FOLDER / f"{file}.csv").read_text().splitlines()):
            method = methods[row["method"]]
            by_frames = found[f"{method.suite}:{row['task']}"][method.name]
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
    method: Method
    scores: dict[int, np.ndarray]  # By frames.

    @property
    def name(self) -> str:
        return f"{self.method.name} ({self.method.credit})"

    @property
    def shared_frames(self) -> int | None:
        """The last mark after the start that these runs and all of ours have."""
        ours = (set(result.curve[:, 0].astype(int).tolist()) for result in self.group.scored)
        return max(set(self.scores).intersection(*ours), default=0) or None

    def both_sides(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns our scores and the published ones, at the last mark that both have."""
        frames = self.shared_frames
        assert frames is not None
        ours = [run.curve[run.curve[:, 0] == frames, 2][0] for run in self.group.scored]
        return np.array(ours), self.scores[frames]

    def differences(self) -> list[str]:
        """Returns the settings in which our runs are not Paceline's version of the method."""
        method, ours = self.method, self.group.scored[0].settings
        if method.agent != ours["agent.name"]:
            return ["agent.name"]
        asked = {"task": self.group.task, "preset": "paper", "agent.name": method.agent}
        request = UserSettings(Layer(None, asked | method.settings | {"learner.device": "cpu"}))
        config = request.resolve(discrete=self.group.task.startswith("atari:"))
        theirs = flatten(config.used_settings(), method.name)
        keys = (key for key in theirs if key.startswith(_LEARNING_KEYS) and key in ours)
        if (encoder := ours["agent.encoder"]) in _AS_IF_UNCROPPED:
            ours = ours | {"agent.encoder": encoder.removesuffix(CROPPED_SUFFIX)}
        return [key for key in keys if ours[key] != theirs[key]]

    def protocol_differences(self) -> list[str]:
        """Says what our runs and these do not share of what was observed and how it was scored."""
        ours = self.group.scored[0].settings
        theirs = env_settings_of("paper", self.group.task) | self.method.env
        differences = [
            f"env.{key} is {ours.get(f'env.{key}')}, and theirs {value}"
            for key, value in theirs.items()
            if ours.get(f"env.{key}") != value
        ]
        return [*differences, *filter(None, [self.method.caveat])]


def _all_references(group: Group) -> list[Reference]:
    """Returns every method's runs on the group's task, if its own began from scratch."""
    scores, suite = published_runs().get(group.task, {}), group.task.partition(":")[0]
    if not group.scored or (first := group.scored[0]).workflow != "train":
        return []
    if any(first.settings.get(key) for key in _OTHER_EXPERIENCE):
        return []
    if first.settings["env.distractors"] != NO_DISTRACTORS:  # No published run had any.
        return []
    methods = (method for method in METHODS if method.suite == suite and method.name in scores)
    return [Reference(group, method, scores[method.name]) for method in methods]


def references_of(group: Group) -> list[Reference]:
    """Returns the runs of the group's own agent under its own protocol. If there are none, it
    returns those of every method under that protocol."""
    alike = [found for found in _all_references(group) if not found.protocol_differences()]
    own = [r for r in alike if r.method.agent == group.scored[0].settings["agent.name"]]
    return own or alike


def other_references_of(group: Group) -> list[Reference]:
    """Returns the runs on the group's task that `references_of` leaves out."""
    shown = [found.method for found in references_of(group)]
    return [found for found in _all_references(group) if found.method not in shown]
