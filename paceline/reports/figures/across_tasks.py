"""The figures of Agarwal et al., 2021: aggregates, profiles and the probability of improvement."""

from collections.abc import Iterator
from itertools import combinations

from paceline.reports import statistics
from paceline.reports.caveats import caveats, left_out
from paceline.reports.comparison import Comparison
from paceline.reports.curves import Line, Panel
from paceline.reports.figures.bars import Bar, bar_figures
from paceline.reports.figures.lines import line_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.phrases import budget_of, capitalised, tasks_and_seeds


def _over_what(findings: Findings, comparison: Comparison) -> str:
    groups = comparison.all_groups
    return (
        f"over {tasks_and_seeds(groups)}, after "
        f"{budget_of(groups)}, with 95% intervals."
        f"{left_out(findings, [comparison])}{caveats(findings, groups)}"
    )


def aggregates(findings: Findings) -> Iterator[PrintFigure]:
    style = findings.style
    for number, comparison in enumerate(findings.comparisons.values(), 1):
        bars = [
            Bar(capitalised(name), style.name(label), label, float(found.value), found.interval)
            for label in style.in_order(comparison.groups)
            for name in statistics.AGGREGATES
            if (found := comparison.aggregates[label][name])
        ]
        caption = (
            "Aggregate scores, of which the optimality gap is better if lower, "
            f"{_over_what(findings, comparison)}"
        )
        scale = capitalised(comparison.scale)
        yield from bar_figures(style, numbered("aggregates", number), bars, scale, caption)


def profiles(findings: Findings) -> Iterator[PrintFigure]:
    style = findings.style
    for number, comparison in enumerate(findings.comparisons.values(), 1):
        lines, levels = [], comparison.thresholds
        for label in style.in_order(comparison.groups):
            found = comparison.profiles[label]
            lines.append(Line(label, levels, found.value, found.ends, comparison.runs[label]))
        panel = Panel("", capitalised(comparison.scale), "Share of runs above it", lines)
        caption = (
            f"Performance profiles: the share of runs that score above each level, "
            f"{_over_what(findings, comparison)}"
        )
        yield from line_figures(style, numbered("profiles", number), [panel], caption)


def improvement(findings: Findings) -> Iterator[PrintFigure]:
    """Yields each method's chance to beat the baseline. With none it yields every pair's, or among
    many methods each one's chance to beat the best."""
    style = findings.style
    for number, comparison in enumerate(findings.comparisons.values(), 1):
        labels = style.in_order(comparison.groups)
        pairs = [(later, earlier) for earlier, later in combinations(labels, 2)]
        x_label, row = "Probability of improvement", "{} > {}"
        if baseline := findings.baseline if findings.baseline in labels else comparison.leader:
            pairs = [(label, baseline) for label in labels if label != baseline]
            x_label, row = f"Probability of beating {style.name(baseline)}", "{}"
        bars = [
            Bar("", row.format(*map(style.name, (a, b))), a, float(found.value), found.interval)
            for a, b in pairs
            if (found := comparison.improvement(a, b))
        ]
        caption = (
            "The probability that a run of one method beats a run of another on a task, "
            f"{_over_what(findings, comparison)}"
        )
        if bars:
            name = numbered("improvement", number)
            yield from bar_figures(style, name, bars, x_label, caption, 0.5)
