"""How pretrained encoders lay out the states of an episode, from their probes."""

from collections.abc import Iterator

import numpy as np

from paceline.reports.curves import Line, Panel
from paceline.reports.figures.encoder_scores import pretrained_methods
from paceline.reports.figures.lines import line_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.findings import Findings
from paceline.reports.phrases import span
from paceline.reports.pretrained import Start


def _probed(starts: dict[str, list[Start]]) -> dict[str, list[Start]]:
    """Returns the methods with probes on every task, and only the first of those that share their
    encoders. A probe of an earlier release has none of the numbers that are drawn here."""
    firsts: dict[frozenset[object], str] = {}
    for label, own in starts.items():
        if all(s.probes and all(probe["trajectories"] for probe in s.probes) for s in own):
            firsts.setdefault(frozenset(e.run.path for s in own for e in s.encoders), label)
    return {label: starts[label] for label in firsts.values()}


def similarity(findings: Findings) -> Iterator[PrintFigure]:
    for number, comparison, starts in pretrained_methods(findings):
        lines = []
        for label, own in _probed(starts).items():
            by_task = [[probe["similarity_by_gap"] for probe in start.probes] for start in own]
            gaps = min(len(cosines) for probes in by_task for cosines in probes)
            means = [np.mean([cosines[:gaps] for cosines in probes], 0) for probes in by_task]
            count = sum(map(len, by_task))
            lines.append(Line(label, np.arange(gaps), np.mean(means, 0), runs=count))
        if lines:
            caption = (
                "The cosine similarity between the pretrained representations of two states of a "
                f"held-out episode, as a mean over {span([len(comparison.tasks)], 'tasks')}."
            )
            panel = Panel("", "Agent steps apart", "Cosine similarity", lines)
            yield from line_figures(
                findings.style, numbered("similarity", number), [panel], caption
            )


def trajectories(findings: Findings) -> Iterator[PrintFigure]:
    """Yields `trajectories`, for the first task in the style's order."""
    style = findings.style
    for number, comparison, starts in pretrained_methods(findings):
        task, panels = style.tasks_in_order(comparison.tasks)[0], []
        for label, own in _probed(starts).items():
            episodes = own[comparison.tasks.index(task)].probes[0]["trajectories"]
            places = (np.transpose(episode) for episode in episodes)
            lines = [Line(f"Episode {n}", x, y) for n, (x, y) in enumerate(places, 1)]
            axes = "First component", "Second component"
            panels.append(Panel(style.name(label), *axes, lines, "points"))
        if panels:
            caption = (
                "The first two principal components of the pretrained representations of states "
                f"from held-out episodes of {style.task_name(task)}."
            )
            yield from line_figures(style, numbered("trajectories", number), panels, caption)
