"""The main table of a paper: tasks as rows, methods as columns, and aggregates below."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from paceline.reports import latex, statistics
from paceline.reports.caveats import caveats, left_out
from paceline.reports.comparison import Comparison
from paceline.reports.figures.sheet import numbered
from paceline.reports.findings import Findings
from paceline.reports.groups import Group, Protocol, by_task
from paceline.reports.intervals import UNBOUNDED, Spread, band, has_a_lone_seed, standard_error
from paceline.reports.phrases import (
    SPREADS,
    budget_of,
    capitalised,
    seeds_of,
)
from paceline.reports.print_tables import layout
from paceline.reports.significance import RULE, shown_to_be_best
from paceline.reports.tables import known

_AGGREGATES = ("mean", "IQM")
_CELL_CHARACTERS = 12


@dataclass(frozen=True)
class _Cell:
    value: float
    reach: tuple[float, float]  # Below and above the value. They are NaN if there is no spread.
    runs: int


@dataclass(frozen=True)
class _Row:
    name: str
    cells: dict[str, _Cell]  # By method.
    bold: set[str]
    starts_aggregates: bool = False

    def latex(self, labels: list[str]) -> str:
        decimals = layout.decimals_for(cell.value for cell in self.cells.values())
        texts = {
            label: layout.with_spread(
                layout.number(cell.value, decimals), cell.reach, decimals, label in self.bold
            )
            for label, cell in self.cells.items()
        }
        return "\\midrule\n" * self.starts_aggregates + latex.row(
            [latex.escape(self.name), *(texts.get(x, layout.NO_VALUE) for x in labels)]
        )


def _task_cell(group: Group, spread: Spread) -> _Cell:
    # Only an interval is a claim about where the true mean lies, so only it is cut at the bounds.
    ends = band(group.scores, spread, group.bounds if spread == "interval" else UNBOUNDED)
    value = float(group.scores.mean())
    return _Cell(value, layout.sides(value, ends), len(group.scored))


def _aggregate_cell(comparison: Comparison, label: str, name: str, spread: Spread) -> _Cell:
    found, scores = comparison.aggregates[label][name], comparison.scores[label]
    reach = layout.sides(value := float(found.value), found.ends)
    if spread != "interval" and not has_a_lone_seed(scores):
        error, _ = standard_error(statistics.AGGREGATES[name], scores)
        reach = error, error
    return _Cell(value, reach, comparison.runs[label])


def _rows(findings: Findings, protocol: Protocol) -> Iterator[_Row]:
    style, spread = findings.style, findings.style.file.spread
    tasks = by_task(findings.protocols[protocol])
    for task in style.tasks_in_order(tasks):
        cells = {group.label: _task_cell(group, spread) for group in tasks[task]}
        bold = shown_to_be_best(statistics.mean, {g.label: [g.scores] for g in tasks[task]})
        yield _Row(style.task_name(task), cells, bold)
    if comparison := findings.comparisons.get(protocol):
        for name in _AGGREGATES:
            cells = {k: _aggregate_cell(comparison, k, name, spread) for k in comparison.scores}
            bold = shown_to_be_best(statistics.AGGREGATES[name], comparison.scores)
            yield _Row(capitalised(name), cells, bold, starts_aggregates=name == _AGGREGATES[0])


def _caption(findings: Findings, rows: dict[Protocol, list[_Row]]) -> str:
    groups = [group for protocol in rows for group in findings.protocols[protocol]]
    reaches = [cell.reach for own in rows.values() for row in own for cell in row.cells.values()]
    first, spread = groups[0].scored[0], findings.style.file.spread
    caption = (
        f"{capitalised(first.measure)} after {budget_of(groups)}: "
        f"the mean of {seeds_of(groups)} ± {'the half-width of ' * (spread == 'interval')}"
        f"{SPREADS[spread]}.{layout.cut_note(reaches)}"
    )
    if any(math.isnan(below) for below, _ in reaches):
        caption += f" One seed{', or equal scores,' * (spread == 'interval')} gives no spread."
    if found := [findings.comparisons[p] for p in rows if p in findings.comparisons]:
        caption += f" The mean and the interquartile mean (IQM) are of the {found[0].scale}"
        caption += ", ± one standard error" * (spread == "standard-deviation")
        caption += f".{left_out(findings, found)}"
    if len({group.label for group in groups}) > 1:
        caption += (
            " Bold marks the fewest methods that are each better than all the others in their row "
            f"({RULE})."
        )
    return caption + caveats(findings, groups)


def _tabular(
    findings: Findings, rows: dict[Protocol, list[_Row]], labels: list[str]
) -> latex.Tabular:
    lines = {protocol: [row.latex(labels) for row in own] for protocol, own in rows.items()}
    body = layout.in_sections(lines, len(labels) + 1, findings.style)
    head = latex.row(["Task", *(layout.column_title(findings.style.name(k)) for k in labels)])
    return latex.Tabular("l" + "c" * len(labels), [head], body)


def results_tables(findings: Findings, stem: str) -> Iterator[tuple[str, layout.PrintTable]]:
    """Yields a table for each suite and workflow. Each protocol in it has its own aggregates."""
    style = findings.style
    for place, protocols in enumerate(layout.protocols_by_table(findings), 1):
        name, rows = numbered(stem, place), {p: list(_rows(findings, p)) for p in protocols}
        columns = ["protocol", "row", "method", "runs", "value", "spread", "bold", "low", "high"]
        table = layout.PrintTable(columns, caption=_caption(findings, rows))
        for protocol, row in ((key, row) for key, own in rows.items() for row in own):
            for label in style.in_order(row.cells):
                cell, is_bold = row.cells[label], "yes" if label in row.bold else "no"
                below, above = cell.reach
                spread, *ends = known([max(cell.reach), cell.value - below, cell.value + above])
                names = [findings.protocol_names[protocol], row.name, style.name(label)]
                table.rows.append([*names, cell.runs, cell.value, spread, is_bold, *ends])
        labels = style.in_order(k for own in rows.values() for row in own for k in row.cells)
        tabulars = [
            _tabular(findings, rows, some)
            for some in layout.method_blocks(style, labels, _CELL_CHARACTERS)
        ]
        characters = [max(len(row.name) for own in rows.values() for row in own)]
        characters += [max(_CELL_CHARACTERS, len(style.name(label))) for label in labels]
        table.tex = layout.as_float(style, name, table.caption, tabulars, characters)
        yield name, table
