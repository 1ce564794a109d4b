"""Gathers the parts of a report that go into a paper: its figures, tables and methods."""

from collections.abc import Iterator

from matplotlib import font_manager

from paceline.reports import latex
from paceline.reports.figures import (
    across_tasks,
    encoder_scores,
    gains,
    generalisation,
    latent_space,
    learning_curves,
    swept_pretraining,
    swept_settings,
    task_scores,
)
from paceline.reports.figures.sheet import FONTS, PrintFigure, printing
from paceline.reports.findings import Findings
from paceline.reports.phrases import short_count
from paceline.reports.print_tables.encoders import encoder_tables
from paceline.reports.print_tables.gains import gain_tables
from paceline.reports.print_tables.hyperparameters import hyperparameters
from paceline.reports.print_tables.layout import PrintTable
from paceline.reports.print_tables.results import results_tables
from paceline.reports.print_tables.shares import share_tables

_KINDS_OF_FIGURE = (  # In the order in which a report shows them.
    learning_curves.curves,
    learning_curves.aggregate_curves,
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
        return {figure.name: figure for kind in _KINDS_OF_FIGURE for figure in kind(findings)}


def print_tables(findings: Findings, earlier: dict[int, Findings]) -> dict[str, PrintTable]:
    """Returns the tables for print by name. `earlier` has the findings at each mark of `--at`."""
    at = {f"-at-{short_count(mark).replace(',', '')}": then for mark, then in earlier.items()}
    tables: dict[str, PrintTable] = {}
    for suffix, then in ({"": findings} | at).items():
        tables |= results_tables(then, f"results{suffix}")
        tables |= gain_tables(then, f"gain{suffix}")
    tables |= [*share_tables(findings), *encoder_tables(findings)]
    if (settings := hyperparameters(findings)).rows:
        tables["hyperparameters"] = settings
    return tables


def unprintable_names(findings: Findings) -> Iterator[str]:
    """Yields a warning for each name with a character that LaTeX or the figures' font lacks."""
    style = findings.style
    font = font_manager.get_font(font_manager.findfont(FONTS[style.file.font][-1])).get_charmap()
    names = [(style.name(group.label), style.task_name(group.task)) for group in findings.groups]
    for name in dict.fromkeys(name for pair in names for name in pair):
        if lacking := latex.unprintable(name) or [c for c in name if ord(c) not in font]:
            yield f"{lacking[0]!r} in {name!r} cannot be printed. Give another name with --style."
