"""Decides which runs are seeds of one experiment, and which experiments can be compared."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np

from paceline.reports.intervals import Bounds
from paceline.reports.published import Scale, bounds_of, normalised_bounds, scale_of, widest
from paceline.reports.runs import Result
from paceline_base.errors import InputError

# These say where and how fast a run went, and not what the experiment was.
_INCIDENTAL = (
    *("format", "seed", "checkpoint.", "metrics.", "recovery.", "data.tasks"),
    *("learner.threads", "learner.device", "learner.compile", "learner.cuda_graph"),
    *("learner.prefetch_batches", "weights.store", "weights.redis_url", "eval.video"),
    *("learner.frame_cache_gb", "eval.workers", "eval.envs", "actor.cpus"),
    *("learner.gpu_share", "eval.device", "actor.core_budget", "actor.device", "actor.gpu_share"),
    *("log.", "eval.random_score", "eval.expert_score", "learner.rank_"),
)
_MAX_KEYS_IN_A_LABEL = 3
BothSides = tuple[dict[str, None], dict[str, None]]  # Each is a set of values, in their order.
Protocol = tuple[tuple[str, str], ...]


def is_incidental(key: str) -> bool:
    """Returns whether a setting says only where and how fast a run went."""
    return key.removeprefix("encoder/").startswith(_INCIDENTAL)


def differing_keys(results: Iterable[Result], with_incidental: bool = False) -> list[str]:
    started = [result.settings for result in results if result.settings]
    return [
        key
        for key in dict.fromkeys(key for settings in started for key in settings)
        if len({repr(settings.get(key)) for settings in started}) > 1
        and (with_incidental or not is_incidental(key))
    ]


def protocol_of(result: Result) -> Protocol:
    """Returns what two scores must share to be compared: what the agent saw, and how much."""
    keys = [result.unit, *(key for key in result.settings if key.startswith("env."))]
    facts = {"suite": result.task.partition(":")[0], "workflow": result.workflow}
    facts |= {key: str(result.settings.get(key)) for key in sorted(keys)}
    if result.cut_at is not None:
        facts[result.unit] = str(result.cut_at)
    return tuple(facts.items())


@dataclass
class Group:
    """The seeds of one method on one task."""

    task: str
    label: str
    results: list[Result] = field(default_factory=list)
    scale: Scale | None = None  # The user's, for its task.

    @property
    def finished(self) -> list[Result]:
        return [result for result in self.results if result.status == "finished"]

    @property
    def scored(self) -> list[Result]:
        return [result for result in self.results if result.is_scored]

    @property
    def scores(self) -> np.ndarray:
        """The score of each seed at its last mark, never at its best."""
        return np.array([result.curve[-1, 2] for result in self.scored])

    @property
    def bounds(self) -> Bounds:
        """The lowest and the highest score that a run can have."""
        scores = np.concatenate([result.curve[:, 2] for result in self.scored])
        return bounds_of(self.task, self.scored[0].measure, scores)

    @property
    def last_mark(self) -> int:
        return int(self.scored[0].curve[-1, 0])

    def scores_at(self, marks: np.ndarray) -> np.ndarray:
        """Returns (marks, seeds) scores, for marks that every seed has."""
        return self._column_at(marks, 2)

    def seconds_at(self, marks: np.ndarray) -> np.ndarray:
        """Returns (marks, seeds) wall times, for marks that every seed has."""
        return self._column_at(marks, 1)

    def _column_at(self, marks: np.ndarray, column: int) -> np.ndarray:
        curves = (result.curve for result in self.scored)
        return np.stack([own[own[:, 0].searchsorted(marks), column] for own in curves], axis=-1)


def scaled_bounds(groups: Iterable[Group]) -> Bounds:
    """Returns the lowest and the highest normalised score that a run of these groups can have."""
    return widest(normalised_bounds(group.task, group.bounds, group.scale) for group in groups)


def shared_marks(groups: Iterable[Group]) -> np.ndarray:
    """Returns the marks at which every counted run of these groups was evaluated."""
    return reduce(np.intersect1d, (run.curve[:, 0] for group in groups for run in group.scored))


def by_task(groups: Iterable[Group]) -> dict[str, list[Group]]:
    found: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        found[group.task].append(group)
    return found


def differing_values(ours: list[Group], theirs: list[Group]) -> dict[str, BothSides]:
    """Returns both sides' values of each setting in which they differ, on the same task.

    A comparison cannot credit the agent or the objective alone with a gain, if there are any.
    Settings that only one side has are left out, and so are those of two different objectives.
    """
    values: dict[str, BothSides] = defaultdict(lambda: ({}, {}))
    rivals = by_task(theirs)
    for our, their in ((group, rival) for group in ours for rival in rivals[group.task]):
        if our is their or not (our.scored and their.scored):
            continue
        own, other = our.scored[0].settings, their.scored[0].settings
        is_same_objective = own.get("aux.name") == other.get("aux.name")
        for key in (key for key, value in own.items() if other.get(key, value) != value):
            is_method = key == "agent.name" or (key.startswith("aux.") and not is_same_objective)
            if not (is_method or is_incidental(key)):
                for side, settings in zip(values[key], (own, other), strict=True):
                    side[str(settings[key])] = None
    return values


def other_differences(ours: list[Group], theirs: list[Group]) -> str | None:
    """Returns `differing_values` in words, such as "learner.batch_size=1024 against 256"."""
    values = differing_values(ours, theirs)
    named = (f"{key}={'/'.join(a)} against {'/'.join(b)}" for key, (a, b) in values.items())
    return "; ".join(named) or None


def agent_label(result: Result) -> str:
    """Returns the run's agent and objective, such as "drqv2+taco"."""
    names = [str(result.settings.get(f"{section}.name", "none")) for section in ("agent", "aux")]
    return "+".join(name for name in names if name != "none") or "run"


def _base_label(result: Result) -> str:
    return result.method or agent_label(result)


def _telling_keys(results: list[Result]) -> list[str]:
    """Returns enough of the differing keys to tell all the experiments apart."""
    differing, kept = differing_keys(results), list[str]()

    def kinds(keys: list[str]) -> int:
        return len({repr([result.settings.get(key) for key in keys]) for result in results})

    for key in differing:
        if len(differing) <= _MAX_KEYS_IN_A_LABEL or kinds([*kept, key]) > kinds(kept):
            kept.append(key)
    return kept


def group_results(results: list[Result]) -> list[Group]:
    """Groups runs into seeds of one experiment. Those that differ in what matters stay apart."""
    alike: dict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in (result for result in results if result.settings):
        alike[_base_label(result), result.task].append(result)
    # A key that splits a method on one task splits it on all, so that its label means one thing.
    splitting: dict[str, dict[str, None]] = defaultdict(dict)
    for (base, _), members in alike.items():
        splitting[base] |= dict.fromkeys(_telling_keys(members))
    groups: dict[tuple[str, str], Group] = {}
    for (base, task), members in alike.items():
        for result in members:
            keys = splitting[base]
            label = " ".join([base, *(f"{key}={result.settings.get(key)}" for key in keys)])
            groups.setdefault((task, label), Group(task, label)).results.append(result)
    # A job that has not begun has no settings. Its other seeds are in the folders beside it.
    beside = {
        result.path.parent: key for key, members in groups.items() for result in members.results
    }
    for result in (result for result in results if not result.settings):
        key = beside.get(result.path.parent, (result.task, _base_label(result)))
        groups.setdefault(key, Group(*key)).results.append(result)
    scales = {
        task: scale_of([result for group in of_task for result in group.results])
        for task, of_task in by_task(groups.values()).items()
    }
    for group in groups.values():
        group.scale = scales[group.task]
        group.results.sort(key=lambda result: result.seed)
        for seed, count in Counter(result.seed for result in group.scored).items():
            if count > 1:
                first, second, *_ = (r.path for r in group.scored if r.seed == seed)
                raise InputError(
                    f"{first} and {second} have the same settings and seed, so they are not two "
                    "samples. Leave one out."
                )
    return sorted(groups.values(), key=lambda group: (group.task, group.label))


def by_protocol(groups: list[Group]) -> dict[Protocol, list[Group]]:
    """Returns the groups that have a score, by their protocol."""
    found: dict[Protocol, list[Group]] = defaultdict(list)
    for group in groups:
        if group.scored:
            found[protocol_of(group.scored[0])].append(group)
    return found
