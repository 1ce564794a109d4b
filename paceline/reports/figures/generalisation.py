"""Draws each method's score under other tasks and settings, and its gap to that as trained."""

from collections import defaultdict
from collections.abc import Iterator

from paceline.reports.caveats import faults
from paceline.reports.figures.bars import Bar, bar_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.generalisation import NORMALISED, Gap, mean_and_interval, mean_difference
from paceline.reports.phrases import span


def _row(findings: Findings, gap: Gap, shown: list[Gap]) -> str:
    """Names a gap's condition, and whatever else tells it from the others."""
    setup, style = gap.setup, findings.style
    words = [style.task_name(gap.task)] * (len({other.task for other in shown}) > 1)
    words.append(style.setting_name(setup.condition).replace("env.distractors=", "distractors: "))
    words += ["best weights"] * (setup.weights == "best")
    if len({other.setup.episodes for other in shown}) > 1:
        words.append(span([setup.episodes], "episodes"))
    return ", ".join(words)


def generalisation(findings: Findings) -> Iterator[PrintFigure]:
    """Shows the means over tasks where every method has one, and else each task."""
    averaged = {(gap.setup, gap.label) for gap in findings.gaps if len(gap.pairs) > 1}
    lone = {gap.setup for gap in findings.gaps if (gap.setup, gap.label) not in averaged}
    has_one_task = len({gap.task for gap in findings.gaps}) == 1
    by_measure: dict[str, list[Gap]] = defaultdict(list)
    for gap in (gap for gap in findings.gaps if (len(gap.pairs) == 1) == (gap.setup in lone)):
        by_measure[NORMALISED if gap.scaled and not has_one_task else gap.measure].append(gap)
    for number, (measure, shown) in enumerate(by_measure.items(), 1):
        bars, tasks = [], {gap.task for gap in shown}
        for gap in shown:
            pairs, bounds = gap.pairs, gap.bounds
            if gap.scaled and measure == NORMALISED:
                pairs, bounds = gap.scaled, gap.scaled_bounds
            row, scores = _row(findings, gap, shown), [of_task[:, 1] for of_task in pairs]
            bars.append(Bar("Score", row, gap.label, *mean_and_interval(scores, bounds)))
            bars.append(Bar("Gap", row, gap.label, *mean_difference(pairs, bounds)))
        place = findings.style.task_name(min(tasks)) if len(tasks) == 1 else "each task"
        place = place.replace("all ", "each of ") if len(shown[0].pairs) > 1 else place
        seeds = span((len(of_task) for gap in shown for of_task in gap.pairs), "seeds")
        labels = {gap.label for gap in shown}
        evaluated = {(gap.task, gap.label) for gap in findings.gaps if gap.label in labels}
        groups = [group for group in findings.scored if (group.task, group.label) in evaluated]
        caption = (
            f"The {measure} of policies trained on {place}, under changed conditions. The gap is "
            f"that score minus the same policy's score under the conditions of its training. Both "
            f"are means of {seeds}, with Student's 95% interval.{faults(findings, groups)}"
        )
        name = numbered("generalisation", number)
        yield from bar_figures(findings.style, name, bars, measure.capitalize(), caption, 0)
