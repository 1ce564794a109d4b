"""The table of each pretrained method's rank and probe scores, beside its aggregate scores."""

import math
from collections.abc import Iterator

from paceline.reports import latex, statistics
from paceline.reports.caveats import caveats
from paceline.reports.figures.encoder_scores import pretrained_methods, rank_caveat
from paceline.reports.figures.sheet import numbered
from paceline.reports.findings import Findings
from paceline.reports.intervals import Estimate
from paceline.reports.phrases import budget_of, capitalised, tasks_and_seeds
from paceline.reports.pretrained import PROBE_SCORES, RANK, mean_measures
from paceline.reports.print_tables import layout
from paceline.reports.tables import known

_DECIMALS = 3


def _with_interval(found: Estimate) -> str:
    text = layout.number(float(found.value), _DECIMALS)
    if found.interval is None:
        return f"${text}$"
    low, high = (layout.number(end, _DECIMALS) for end in found.interval)
    return rf"${text}^{{\,{high}}}_{{\,{low}}}$"


def encoder_tables(findings: Findings) -> Iterator[tuple[str, layout.PrintTable]]:
    """Yields `encoders`. A method that starts from scratch has a row too, with its scores alone."""
    style = findings.style
    for number, comparison, starts in pretrained_methods(findings):
        measures = {label: mean_measures(own) for label, own in starts.items()}
        names = [
            n for n in (RANK, *PROBE_SCORES.values()) if any(n in m for m in measures.values())
        ]
        groups, name, body = comparison.all_groups, numbered("encoders", number), []
        caption = (
            f"The encoders' mean measures, and aggregates of the {comparison.scale} after "
            f"{budget_of(groups)}, over "
            f"{tasks_and_seeds(groups)}. Small numbers "
            "are the ends of a 95% interval over those seeds. For the optimality gap, lower is "
            f"better.{rank_caveat(starts)}{caveats(findings, groups)}"
        )
        table = layout.PrintTable(["method", "measure", "value", "low", "high"], caption=caption)
        for label in style.in_order(comparison.groups):
            method, cells = style.name(label), []
            for measure in names:
                if math.isnan(value := measures.get(label, {}).get(measure, math.nan)):
                    cells.append(layout.NO_VALUE)
                else:
                    cells.append(f"${layout.number(value, 0 if measure == RANK else _DECIMALS)}$")
                    table.rows.append([method, measure, value, None, None])
            for aggregate, found in comparison.aggregates[label].items():
                cells.append(_with_interval(found))
                table.rows.append([method, aggregate, float(found.value), *known(found.interval)])
            body.append(latex.row([latex.escape(method), *cells]) + r"[2pt]")
        titles = ["Method", *names, *map(capitalised, statistics.AGGREGATES)]
        head, alignment = [latex.row(map(latex.escape, titles))], "l" + "c" * (len(titles) - 1)
        is_wide = style.file.widths.get(name, "page") == "page"
        table.tex = latex.floating_table(
            name, caption, [latex.Tabular(alignment, head, body)], is_wide
        )
        yield name, table
