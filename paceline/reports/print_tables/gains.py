"""The table of each method's gain over the baseline, and of its frames to match that."""

import math
from collections import defaultdict
from collections.abc import Iterator

from paceline.reports import latex
from paceline.reports.baseline import Gain, gains_over_baseline
from paceline.reports.figures.sheet import numbered
from paceline.reports.findings import Findings
from paceline.reports.groups import Group, Protocol
from paceline.reports.phrases import caveats, seeds_of, short_count, span
from paceline.reports.print_tables import layout
from paceline.reports.tables import Cell

_AGGREGATE = "IQM"
_CELL_CHARACTERS = 21


def _data_row(gain: Gain) -> list[Cell]:
    ends: list[Cell] = [None, None] if gain.interval is None else gain.interval.tolist()
    # A share of a score that may be negative, such as Pong's, would mean nothing.
    share = (
        gain.difference / gain.baseline_score if min(gain.baseline_score, gain.score) > 0 else None
    )
    numbers: list[Cell] = [gain.score, gain.baseline_score, gain.difference, *ends, share]
    return [*numbers, gain.mark_to_match, gain.baseline_mark]


def _latex_row(name: str, gains: dict[str, Gain], labels: list[str]) -> str:
    first = next(iter(gains.values()))
    decimals = layout.decimals_for([first.baseline_score, *(gain.score for gain in gains.values())])
    cells = [latex.escape(name), f"${layout.number(first.baseline_score, decimals)}$"]
    cells.append(short_count(first.baseline_mark or 0))
    for gain in map(gains.get, labels):
        if gain is None:
            cells += [layout.NO_VALUE] * 2
            continue
        width = math.nan if gain.interval is None else gain.interval[1] - gain.difference
        text = layout.number(gain.difference, decimals, signed=True)
        cells.append(layout.with_spread(text, width, decimals, gain.is_significant))
        cells.append("never" if gain.mark_to_match is None else short_count(gain.mark_to_match))
    return latex.row(cells)


def _head(names: list[str], unit: str) -> list[str]:
    spans = (rf"\multicolumn{{2}}{{c}}{{{latex.escape(name)}}}" for name in names)
    rules = (rf"\cmidrule(lr){{{2 * n + 2}-{2 * n + 3}}}" for n in range(len(names)))
    titles = ["Task", "Score", unit.capitalize(), *["Gain", unit.capitalize()] * (len(names) - 1)]
    return [latex.row(["", *spans]), "".join(rules), latex.row(titles)]


def _caption(baseline: str, groups: list[Group], scale: str | None) -> str:
    first = groups[0].scored[0]
    return (
        f"The gain in {first.measure} over {baseline} after "
        f"{span((group.last_mark for group in groups), first.unit)}: the difference between the "
        f"means of {seeds_of(groups)} ± the half-width of Welch's 95% interval, in bold if that "
        f"excludes zero, with no correction for the number of comparisons. "
        f"{first.unit.capitalize()} is the first mark from which a method's mean stays at or above "
        f"that score of {baseline}."
        + (f" The interquartile mean (IQM) is of the {scale}." if scale else "")
        + caveats(groups)
    )


def gain_tables(findings: Findings, stem: str) -> Iterator[tuple[str, layout.PrintTable]]:
    """Yields a table for each suite and workflow that has the baseline and another method."""
    style, rows = findings.style, defaultdict[Protocol, dict[str | None, dict[str, Gain]]](dict)
    for gain in gains_over_baseline(findings):
        rows[gain.protocol].setdefault(gain.task, {})[gain.label] = gain
    for place, every in enumerate(layout.protocols_by_table(findings), 1):
        if not (protocols := [protocol for protocol in every if protocol in rows]):
            continue
        name, body, baseline = (
            numbered(stem, place),
            list[str](),
            style.name(str(findings.baseline)),
        )
        groups = [group for protocol in protocols for group in findings.protocols[protocol]]
        labels = style.in_order(k for p in protocols for own in rows[p].values() for k in own)
        unit = groups[0].scored[0].unit
        scale = next((findings.comparisons[p].scale for p in protocols if None in rows[p]), None)
        columns = ["protocol", "row", "method", "score", "baseline's score", "gain", "95% low"]
        columns += ["95% high", "gain as a share", f"{unit} to match", f"baseline's {unit}"]
        table = layout.PrintTable(columns, caption=_caption(baseline, groups, scale))
        for protocol in protocols:
            title = findings.protocol_names[protocol]
            if len(protocols) > 1:
                body.append(layout.section_head(title, 2 * len(labels) + 3, is_first=not body))
            for task, gains in rows[protocol].items():
                row = _AGGREGATE if task is None else style.task_name(task)
                body.append("\\midrule\n" * (task is None) + _latex_row(row, gains, labels))
                table.rows += [[title, row, style.name(k), *_data_row(g)] for k, g in gains.items()]
        characters = [
            max(len(str(row[1])) for row in table.rows),
            10,
            *[_CELL_CHARACTERS] * len(labels),
        ]
        table.tex = latex.floating_table(
            name,
            table.caption,
            "l" + "cr" * (len(labels) + 1),
            _head([baseline, *map(style.name, labels)], unit),
            body,
            layout.is_wide(style, name, characters),
        )
        yield name, table
