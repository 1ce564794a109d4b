"""What made runs differ from their settings, in the words of warnings, captions and methods."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from paceline.reports.comparison import Comparison
from paceline.reports.findings import Findings
from paceline.reports.groups import Group, differing_values, protocol_of
from paceline.reports.phrases import listed, shortly_listed, span
from paceline.reports.runs import Result
from paceline.reports.setting_names import name_of


class Departure(NamedTuple):
    """A way in which a finished run can differ from its settings.

    Attributes:
        amount: Returns the size of a run's departure, which is 0 or None if it has none.
        words: Returns what such runs did, given them and the sizes of their departures.
        may_move_scores: Whether captions and warnings give it too, beside the methods paragraph.
    """

    amount: Callable[[Result], int | None]
    words: Callable[[Sequence[Result], list[int]], str]
    may_move_scores: bool = True

    def describe(self, runs: Sequence[Result]) -> str:
        return self.words(runs, [self.amount(run) or 0 for run in runs])


def _steps_held(run: Result) -> int:
    """Returns the steps in replay at the end, or their upper bound if the run did not record it."""
    capacity, summary = run.settings["replay.capacity"], run.summary
    kept = summary.get("steps_stored", math.inf) - summary["steps_evicted_for_bytes"]
    return int(summary.get("steps_held", min(kept, capacity)))


def _shrunk_replay(runs: Sequence[Result], _: list[int]) -> str:
    capacity = span((run.settings["replay.capacity"] for run in runs), "steps")
    return (
        f"reached the replay's byte budget and evicted steps early, ending with at most "
        f"{span(map(_steps_held, runs), 'steps')} of a capacity of {capacity}"
    )


def _edited_code(runs: Sequence[Result], _: list[int]) -> str:
    modules = (change["module"] for run in runs for change in run.summary["user_code_changes"])
    return f"went on after an edit to {listed(modules)}"


def _changes_of_actors(run: Result) -> int:
    is_asked_for = run.settings.get("actor.count") == "auto"
    return 0 if is_asked_for else len(run.summary.get("actors_by_frame", [])[1:])


_DEPARTURES = (
    Departure(lambda run: run.summary.get("steps_evicted_for_bytes"), _shrunk_replay),
    Departure(
        lambda run: run.summary.get("steps_lost"),
        lambda _, lost: (
            f"lost {span(lost, 'steps')} to faults, and may have learned from that many more"
        ),
    ),
    Departure(lambda run: len(run.summary.get("user_code_changes", [])), _edited_code),
    Departure(
        lambda run: run.summary.get("restarts"),
        lambda _, restarts: f"had {span(restarts, 'restarts')} of a worker",
        may_move_scores=False,
    ),
    Departure(
        _changes_of_actors,
        lambda _, changes: f"had {span(changes, 'changes')} in the number of actors",
        may_move_scores=False,
    ),
    Departure(
        lambda run: sum(count != run.episodes_by_mark[-1] for count in run.episodes_by_mark),
        lambda _, marks: (
            f"had {span(marks, 'earlier evaluations')} with another number of episodes"
        ),
        may_move_scores=False,
    ),
    Departure(
        lambda run: run.most_late,
        lambda _, frames: (
            f"had evaluations up to {span([max(frames)], 'frames')} late, counted at their marks"
        ),
        may_move_scores=False,
    ),
)


def warnings_of(run: Result) -> Iterator[str]:
    """Yields what a reader must know of one run, each in words that follow "seed 3"."""
    if run.status != "finished":
        yield f"is not counted ({': '.join(filter(None, (run.status, run.cause)))})"
        return
    yield from (
        own.describe([run]) for own in _DEPARTURES if own.may_move_scores and own.amount(run)
    )
    if run.extension_status:
        yield (
            f"is counted as it finished at {run.settings[run.unit]:,} {run.unit}, since its "
            f"extension is {run.extension_status}"
        )


def whose(findings: Findings, labels: list[str]) -> str:
    """Says whose some runs are, given the label of each, as in " (2 of A and 1 of B)"."""
    style, counts = findings.style, Counter(labels)
    if len({group.label for group in findings.groups}) == 1:
        return ""
    shares = (f"{counts[label]} of {style.name(label)}" for label in style.in_order(counts))
    return (
        f" ({shortly_listed(shares, 'methods')})"
        if len(counts) > 1
        else f" (of {style.name(labels[0])})"
    )


def uncounted(groups: Iterable[Group]) -> list[str]:
    """Returns the label of each run of these groups that failed or did not finish."""
    return [group.label for group in groups for run in group.results if run.status != "finished"]


def departures(findings: Findings, groups: list[Group], is_caption: bool = False) -> str:
    """Returns a sentence, which starts with a space, on how the finished runs of these groups
    differed from their settings, if any did."""
    clauses = []
    for departure in (own for own in _DEPARTURES if own.may_move_scores or not is_caption):
        if found := [(g.label, run) for g in groups for run in g.finished if departure.amount(run)]:
            labels, runs = zip(*found, strict=True)
            who = span([len(runs)], "runs") + whose(findings, [*labels])
            clauses.append(f"{who} {departure.describe(runs)}")
    return f" Among those counted, {'; '.join(clauses)}." if clauses else ""


def _beside(findings: Findings, shown: list[Group]) -> Iterator[Group]:
    """Yields the groups that share a protocol with those shown, whether or not they have scores.
    One whose own protocol has no table is counted wherever its suite and workflow are."""
    protocols = {protocol_of(group.scored[0]) for group in shown}
    kinds = {protocol[:2] for protocol in protocols}
    for group in findings.groups:
        own = protocol_of(max(group.results, key=lambda run: (run.is_scored, bool(run.settings))))
        if own in protocols or (own not in findings.protocols and own[:2] in kinds):
            yield group


def faults(findings: Findings, shown: list[Group]) -> str:
    """Returns a caption's sentences on the runs that are missing from it, and on those in it that
    differed from their settings. Each starts with a space."""
    text = ""
    if lacking := uncounted(_beside(findings, shown)):
        runs = span([len(lacking)], "runs")
        text = f" Not counted: {runs} that failed or did not finish{whose(findings, lacking)}."
    return text + departures(findings, shown, is_caption=True)


def caveats(findings: Findings, shown: list[Group]) -> str:
    """Returns `faults`, and a sentence on the settings in which the methods also differ."""
    names = [name_of(key, findings.style) for key in differing_values(shown, shown)]
    differences = (
        f" The methods also differ in {shortly_listed(names, 'settings')}." if names else ""
    )
    return faults(findings, shown) + differences


def left_out(findings: Findings, comparisons: Iterable[Comparison]) -> str:
    """Returns a sentence, which starts with a space, on any tasks that the aggregates lack."""
    names = [findings.style.task_name(task) for own in comparisons for task in own.left_out]
    return f" Aggregates leave out {listed(names)}." if names else ""
