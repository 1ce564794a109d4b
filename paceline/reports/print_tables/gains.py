"""The table of each method's gain over the baseline, and of its frames to match that."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from paceline.reports import latex, significance
from paceline.reports.baseline import Gain
from paceline.reports.caveats import caveats, left_out
from paceline.reports.figures.sheet import numbered
from paceline.reports.findings import Findings
from paceline.reports.groups import Protocol
from paceline.reports.phrases import budget_of, seeds_of, short_count
from paceline.reports.print_tables import layout
from paceline.reports.tables import Cell, known

_AGGREGATE = "IQM"
_CELL_CHARACTERS = 21
Rows = dict[Protocol, dict[str | None, dict[str, Gain]]]  # By protocol, task and method.


def _data_row(gain: Gain) -> list[Cell]:
    # A share of a score that may be negative, such as Pong's, would mean nothing.
    share = (
        gain.difference / gain.baseline_score if min(gain.baseline_score, gain.score) > 0 else None
    )
    numbers = [gain.score, gain.baseline_score, gain.difference, *known(gain.interval), share]
    return [*numbers, gain.mark_to_match, gain.baseline_mark]


def _reach(gain: Gain) -> tuple[float, float]:
    ends = np.full(2, np.nan) if gain.interval is None else gain.interval
    return layout.sides(gain.difference, ends)


def _latex_row(findings: Findings, gains: dict[str, Gain], labels: list[str]) -> str:
    first = next(iter(gains.values()))
    decimals = layout.decimals_for([first.baseline_score, *(gain.score for gain in gains.values())])
    cells = [latex.escape(_row_name(findings, first.task))]
    cells += [
        f"${layout.number(first.baseline_score, decimals)}$",
        short_count(first.baseline_mark or 0),
    ]
    for gain in map(gains.get, labels):
        if gain is None:
            cells += [layout.NO_VALUE] * 2
            continue
        text = layout.number(gain.difference, decimals, signed=True)
        cells.append(layout.with_spread(text, _reach(gain), decimals, gain.is_significant))
        cells.append("never" if gain.mark_to_match is None else short_count(gain.mark_to_match))
    return "\\midrule\n" * (first.task is None) + latex.row(cells)


def _head(names: list[str], unit: str) -> list[str]:
    spans = (rf"\multicolumn{{2}}{{c}}{{{layout.column_title(name)}}}" for name in names)
    rules = (rf"\cmidrule(lr){{{2 * n + 2}-{2 * n + 3}}}" for n in range(len(names)))
    titles = ["Task", "Score", unit.capitalize(), *["Gain", unit.capitalize()] * (len(names) - 1)]
    return [latex.row(["", *spans]), "".join(rules), latex.row(titles)]


def _caption(findings: Findings, gains: list[Gain]) -> str:
    protocols, baseline = dict.fromkeys(gain.protocol for gain in gains), str(findings.baseline)
    groups = [group for protocol in protocols for group in findings.protocols[protocol]]
    aggregated = dict.fromkeys(gain.protocol for gain in gains if gain.task is None)
    comparisons = [findings.comparisons[protocol] for protocol in aggregated]
    first, baseline = groups[0].scored[0], findings.style.name(baseline)
    return (
        f"The gain in {first.measure} over {baseline} after "
        f"{budget_of(groups)}: the difference between the "
        f"means of {seeds_of(groups)} ± the half-width of Welch's 95% interval."
        f"{layout.cut_note(map(_reach, gains))} Bold marks a significant difference "
        f"({significance.RULE}), with no correction for the number of comparisons. "
        f"{first.unit.capitalize()} is the first mark from which a method's mean stays at or above "
        f"that score of {baseline}."
        + "".join(f" The interquartile mean (IQM) is of the {c.scale}." for c in comparisons[:1])
        + left_out(findings, comparisons)
        + caveats(findings, groups)
    )


def _row_name(findings: Findings, task: str | None) -> str:
    return _AGGREGATE if task is None else findings.style.task_name(task)


def _tabular(findings: Findings, rows: Rows, labels: list[str], unit: str) -> latex.Tabular:
    lines = {
        p: [_latex_row(findings, gains, labels) for gains in own.values()]
        for p, own in rows.items()
    }
    body = layout.in_sections(lines, 2 * len(labels) + 3, findings.style)
    head = _head([*map(findings.style.name, [str(findings.baseline), *labels])], unit)
    return latex.Tabular("l" + "cr" * (len(labels) + 1), head, body)


def gain_tables(findings: Findings, stem: str) -> Iterator[tuple[str, layout.PrintTable]]:
    """Yields a table for each suite and workflow that has the baseline and another method."""
    style = findings.style
    for place, protocols in enumerate(layout.protocols_by_table(findings), 1):
        if not (gains := [gain for gain in findings.gains if gain.protocol in protocols]):
            continue
        name, unit = numbered(stem, place), findings.protocols[protocols[0]][0].scored[0].unit
        columns = ["protocol", "row", "method", "score", "baseline's score", "gain", "95% low"]
        columns += ["95% high", "gain as a share", f"{unit} to match", f"baseline's {unit}"]
        table = layout.PrintTable(columns, caption=_caption(findings, gains))
        rows: Rows = defaultdict(dict)
        for gain in gains:
            rows[gain.protocol].setdefault(gain.task, {})[gain.label] = gain
            names = [findings.protocol_names[gain.protocol], _row_name(findings, gain.task)]
            table.rows.append([*names, style.name(gain.label), *_data_row(gain)])
        labels = style.in_order(gain.label for gain in gains)
        blocks = layout.method_blocks(style, labels, _CELL_CHARACTERS)
        tabulars = [_tabular(findings, rows, some, unit) for some in blocks]
        characters = [
            max(len(str(row[1])) for row in table.rows),
            10,
            *[_CELL_CHARACTERS] * len(labels),
        ]
        table.tex = layout.as_float(style, name, table.caption, tabulars, characters)
        yield name, table
