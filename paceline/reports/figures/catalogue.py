"""Every kind of figure for print, in the order in which a report shows them."""

from paceline.reports.figures import (
    across_tasks,
    curves,
    encoder_scores,
    gains,
    generalisation,
    latent_space,
    swept_pretraining,
    swept_settings,
    task_scores,
)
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
    task_scores.task_scores,
    swept_pretraining.swept_pretraining,
    encoder_scores.rank_against_score,
    encoder_scores.probe_against_score,
    latent_space.similarity,
    latent_space.trajectories,
)


def draw_figures(findings: Findings) -> dict[str, PrintFigure]:
    """Draws each figure for which the findings have data, and returns them by name."""
    with printing(findings.style):
        return {figure.name: figure for kind in _KINDS for figure in kind(findings)}
