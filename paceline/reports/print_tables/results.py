"""The main table of a paper: tasks as rows, methods as columns, and aggregates below."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from paceline.reports import latex, statistics
from paceline.reports.comparison import Comparison
from paceline.reports.figures.sheet import numbered
from paceline.reports.findings import Findings
from paceline.reports.groups import Group, Protocol, by_task
from paceline.reports.intervals import (
    Spread,
    Statistic,
    half_width,
    has_a_lone_seed,
    standard_error,
    student_interval,
)
from paceline.reports.phrases import SPREADS, capitalised, caveats, listed, seeds_of, span
from paceline.reports.print_tables import layout
from paceline.reports.significance import shown_to_be_best
from paceline.reports.statistics import Scores

_AGGREGATES = {"Mean": statistics.mean, "IQM": statistics.iqm}
_CELL_CHARACTERS = 12


@dataclass(frozen=True)
class _Cell:
    value: float
    spread: float  # NaN if there is none.
    runs: int


@dataclass(frozen=True)
class _Row:
    name: str
    cells: dict[str, _Cell]  # By method.
    bold: set[str]

    def latex(self, labels: list[str]) -> str:
        decimals = layout.decimals_for(cell.value for cell in self.cells.values())
        texts = {
            label: layout.with_spread(
                layout.number(cell.value, decimals), cell.spread, decimals, label in self.bold
            )
            for label, cell in self.cells.items()
        }
        return latex.row(
            [latex.escape(self.name), *(texts.get(x, layout.NO_VALUE) for x in labels)]
        )


def _task_row(name: str, groups: list[Group], spread: Spread) -> _Row:
    cells = {
        group.label: _Cell(float(scores.mean()), float(half_width(scores, spread)), len(scores))
        for group in groups
        if len(scores := group.scores)
    }
    return _Row(
        name, cells, shown_to_be_best(statistics.mean, {g.label: [g.scores] for g in groups})
    )


def _aggregate_cell(statistic: Statistic, scores: Scores, spread: Spread) -> _Cell:
    value, width = float(statistic(scores)), math.nan
    if not has_a_lone_seed(scores):
        if spread != "interval":
            width = standard_error(statistic, scores)[0]
        elif (interval := student_interval(statistic, scores)) is not None:
            width = float(interval[1]) - value
    return _Cell(value, width, sum(map(len, scores)))


def _aggregate_rows(comparison: Comparison, spread: Spread) -> Iterator[_Row]:
    for name, statistic in _AGGREGATES.items():
        cells = {k: _aggregate_cell(statistic, own, spread) for k, own in comparison.scores.items()}
        yield _Row(name, cells, shown_to_be_best(statistic, comparison.scores))


def _caption(findings: Findings, protocols: list[Protocol], groups: list[Group]) -> str:
    style, first = findings.style, groups[0].scored[0]
    spread = style.file.spread
    caption = (
        f"{capitalised(first.measure)} after {span((g.last_mark for g in groups), first.unit)}: "
        f"the mean of {seeds_of(groups)} ± {'the half-width of ' * (spread == 'interval')}"
        f"{SPREADS[spread]}."
    )
    if any(math.isnan(half_width(group.scores, spread)) for group in groups):
        caption += f" One seed{', or equal scores,' * (spread == 'interval')} gives no spread."
    if found := [findings.comparisons[p] for p in protocols if p in findings.comparisons]:
        caption += f" The mean and the interquartile mean (IQM) are of the {found[0].scale}"
        caption += ", ± one standard error" * (spread == "standard-deviation")
        if left_out := [task for comparison in found for task in comparison.left_out]:
            caption += f", without {listed(map(style.task_name, left_out))}"
        caption += "."
    if len({group.label for group in groups}) > 1:
        caption += (
            " Bold marks the best and those not significantly worse (Welch's test at 5%, with "
            "Bonferroni's correction); a row with no significant difference has none."
        )
    return caption + caveats(groups)


def results_tables(findings: Findings, stem: str) -> Iterator[tuple[str, layout.PrintTable]]:
    """Yields a table for each suite and workflow. Each protocol in it has its own aggregates."""
    style, spread = findings.style, findings.style.file.spread
    for place, protocols in enumerate(layout.protocols_by_table(findings), 1):
        name, body, names = numbered(stem, place), list[str](), list[str]()
        groups = [group for protocol in protocols for group in findings.protocols[protocol]]
        labels = style.in_order(group.label for group in groups)
        columns = ["protocol", "row", "method", "runs", "value", "spread", "bold"]
        table = layout.PrintTable(columns, caption=_caption(findings, protocols, groups))
        for protocol in protocols:
            title, tasks = findings.protocol_names[protocol], by_task(findings.protocols[protocol])
            if len(protocols) > 1:
                body.append(layout.section_head(title, len(labels) + 1, is_first=not body))
            rows = [
                _task_row(style.task_name(task), tasks[task], spread)
                for task in style.tasks_in_order(tasks)
            ]
            if comparison := findings.comparisons.get(protocol):
                rows += _aggregate_rows(comparison, spread)
            for index, row in enumerate(rows):
                body.append("\\midrule\n" * (index == len(tasks)) + row.latex(labels))
                names.append(row.name)
                for label in style.in_order(row.cells):
                    cell = row.cells[label]
                    numbers = [
                        cell.runs,
                        cell.value,
                        None if math.isnan(cell.spread) else cell.spread,
                    ]
                    is_bold = "yes" if label in row.bold else "no"
                    table.rows.append([title, row.name, style.name(label), *numbers, is_bold])
        head = latex.row(["Task", *(latex.escape(style.name(label)) for label in labels)])
        characters = [max(_CELL_CHARACTERS, len(style.name(label))) for label in labels]
        is_wide = layout.is_wide(style, name, [max(map(len, names)), *characters])
        alignment = "l" + "c" * len(labels)
        table.tex = latex.floating_table(name, table.caption, alignment, [head], body, is_wide)
        yield name, table
