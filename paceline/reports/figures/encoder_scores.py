"""Scores against what was measured of the encoders that runs start from, as in SimTPR's paper."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.stats import spearmanr

from paceline.reports.caveats import caveats
from paceline.reports.comparison import Comparison
from paceline.reports.curves import Line, Panel
from paceline.reports.figures.lines import line_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.phrases import budget_of, capitalised, listed, seeds_of, tasks_and_seeds
from paceline.reports.pretrained import PROBE_SCORES, RANK, Start, mean_measures, starts_of
from paceline.reports.tables import Table

_FEWEST_CORRELATED = 3


def pretrained_methods(
    findings: Findings,
) -> Iterator[tuple[int, Comparison, dict[str, list[Start]]]]:
    """Yields each comparison that has pretrained methods, with its number among those."""
    found = ((own, starts_of(findings, own)) for own in findings.comparisons.values())
    for number, (comparison, starts) in enumerate((pair for pair in found if pair[1]), 1):
        yield number, comparison, starts


def iqm_line(comparison: Comparison, name: str, x_by_method: dict[str, float]) -> Line:
    """Returns a line through some methods' IQMs, with their intervals."""
    estimates = [comparison.aggregates[label]["IQM"] for label in x_by_method]
    ends = [found.ends for found in estimates]
    x, iqms = np.array([*x_by_method.values()]), np.array([found.value for found in estimates])
    runs = np.array([comparison.runs[label] for label in x_by_method])
    return Line(name, x, iqms, np.array(ends).T, runs)


def rank_caveat(starts: dict[str, list[Start]]) -> str:
    """Returns a sentence, which starts with a space, if the ranks are of different objectives."""
    objectives = {own[0].encoders[0].run.settings.get("aux.name") for own in starts.values()}
    return " Ranks compare only within one objective." if len(objectives) > 1 else ""


def _correlations(pairs: dict[str, tuple[list[float], list[float]]], over: str) -> str:
    """Returns a sentence with Spearman's coefficient of each pair that has one."""
    found = [
        f"{spearmanr(x, y).statistic:.2f} for {name}"
        for name, (x, y) in pairs.items()
        if len(x) >= _FEWEST_CORRELATED and np.ptp(x) and np.ptp(y)
    ]
    return f" Spearman's correlation over the {over} is {listed(found)}." if found else ""


def rank_against_score(findings: Findings) -> Iterator[PrintFigure]:
    """Yields `rank-score`, which has a point for each method on each task."""
    style = findings.style
    for number, comparison, starts in pretrained_methods(findings):
        lines, pairs = [], {}
        data = Table(["method", "task", "feature rank", comparison.scale, "runs"])
        for label, own in starts.items():
            if RANK in mean_measures(own):
                ranks = [start.measures[RANK] for start in own]
                scores = [float(seeds.mean()) for seeds in comparison.scores[label]]
                runs = [len(start.group.scored) for start in own]
                lines.append(Line(label, np.array(ranks), np.array(scores), runs=np.array(runs)))
                pairs[style.name(label)] = ranks, scores
                points = zip(
                    map(style.task_name, comparison.tasks), ranks, scores, runs, strict=True
                )
                data.rows += [[style.name(label), *point] for point in points]
        if lines:
            groups = [start.group for own in starts.values() for start in own]
            caption = (
                "The score on each task against the feature rank of the encoder that it started "
                f"from. Each point is the mean of {seeds_of(groups)} after "
                f"{budget_of(groups)}."
                f"{_correlations(pairs, 'tasks')}{rank_caveat(starts)}{caveats(findings, groups)}"
            )
            panel = Panel("", RANK, capitalised(comparison.scale), lines, "points")
            (figure,) = line_figures(style, numbered("rank-score", number), [panel], caption)
            yield replace(figure, data=data)


def probe_against_score(findings: Findings) -> Iterator[PrintFigure]:
    """Yields `probe-score`, which has a point for each method."""
    for number, comparison, starts in pretrained_methods(findings):
        measures = {label: mean_measures(own) for label, own in starts.items()}
        panels, pairs = [], {}
        for name in PROBE_SCORES.values():
            probed = {label: own[name] for label, own in measures.items() if name in own}
            if lines := [iqm_line(comparison, label, {label: x}) for label, x in probed.items()]:
                panels.append(Panel("", name, f"IQM of {comparison.scale}", lines, "points"))
                pairs[name] = [*probed.values()], [line.y[0] for line in lines]
        if panels:
            groups = [start.group for own in starts.values() for start in own]
            caption = (
                "Each method's interquartile mean, with its 95% interval, against the mean score "
                f"of linear probes on its encoders, over {tasks_and_seeds(groups)}."
                f"{_correlations(pairs, 'methods')}{caveats(findings, groups)}"
            )
            name = numbered("probe-score", number)
            yield from line_figures(findings.style, name, panels, caption)
