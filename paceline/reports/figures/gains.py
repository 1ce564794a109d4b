"""Draws each method's gain over the baseline on each task, on the scale that the tasks share."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from paceline.reports.caveats import caveats
from paceline.reports.figures.bars import Bar, bar_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.phrases import budget_of, seeds_of
from paceline.reports.published import normalise

_MOST_PANELS = 5  # More methods share one panel.


def gains(findings: Findings) -> Iterator[PrintFigure]:
    style = findings.style
    for number, (protocol, comparison) in enumerate(findings.comparisons.items(), 1):
        groups, bars = comparison.all_groups, []
        scales = {group.task: group.scale for group in groups}
        for gain in (gain for gain in findings.gains if gain.protocol == protocol):
            if gain.task is not None and gain.task in scales:
                low, high = cast(
                    np.ndarray, normalise(gain.task, np.arange(2.0), scales[gain.task])
                )
                interval = None if gain.interval is None else np.sort(gain.interval * (high - low))
                panel = style.name(gain.label) if len(comparison.groups) <= _MOST_PANELS + 1 else ""
                row, value = style.task_name(gain.task), float(gain.difference * (high - low))
                bars.append(Bar(panel, row, gain.label, value, interval))
        if bars:
            baseline = style.name(str(findings.baseline))
            caption = (
                f"The gain over {baseline} after "
                f"{budget_of(groups)}: the difference between "
                f"the means of {seeds_of(groups)}, with Welch's 95% interval."
                f"{caveats(findings, groups)}"
            )
            x_label = f"Gain in {comparison.scale}"
            yield from bar_figures(style, numbered("gain", number), bars, x_label, caption, 0)
