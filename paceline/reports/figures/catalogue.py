"""Every kind of figure for print, in the order in which a report shows them."""

from paceline.reports.figures import across_tasks, curves, gains, generalisation, swept_settings
from paceline.reports.figures.sheet import PrintFigure, printing
from paceline.reports.findings import Findings

_KINDS = (
    curves.curves,
    curves.aggregate_curves,
    across_tasks.aggregates,
    across_tasks.profiles,
    across_tasks.improvement,
    gains.gains,
    generalisation.generalisation,
    swept_settings.swept_settings,
)


def draw_figures(findings: Findings) -> dict[str, PrintFigure]:
    """Draws each figure for which the findings have data, and returns them by name."""
    with printing(findings.style):
        return {figure.name: figure for kind in _KINDS for figure in kind(findings)}
