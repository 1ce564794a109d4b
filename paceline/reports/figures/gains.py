"""Each method's gain over the baseline on each task, on the scale that the tasks share."""

from collections.abc import Iterator

import numpy as np

from paceline.reports.baseline import gains_over_baseline
from paceline.reports.figures.bars import Bar, bar_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.phrases import caveats, seeds_of, span
from paceline.reports.published import normalise


def gains(findings: Findings) -> Iterator[PrintFigure]:
    style, every = findings.style, gains_over_baseline(findings)
    for number, (protocol, comparison) in enumerate(findings.comparisons.items(), 1):
        groups, bars = comparison.all_groups, []
        scales = {group.task: group.scale for group in groups}
        for gain in (gain for gain in every if gain.protocol == protocol):
            if gain.task is not None and gain.task in scales:
                factor = np.diff(normalise(gain.task, np.arange(2.0), scales[gain.task]))[0]  # type: ignore[arg-type]
                interval = None if gain.interval is None else np.sort(gain.interval * factor)
                row = style.task_name(gain.task)
                bars.append(Bar("", row, gain.label, float(gain.difference * factor), interval))
        if bars:
            baseline = style.name(str(findings.baseline))
            caption = (
                f"The gain over {baseline} after "
                f"{span([groups[0].last_mark], groups[0].scored[0].unit)}: the difference between "
                f"the means of {seeds_of(groups)}, with Welch's 95% interval.{caveats(groups)}"
            )
            x_label = f"Gain in {comparison.scale}"
            yield from bar_figures(style, numbered("gain", number), bars, x_label, caption, 0)
