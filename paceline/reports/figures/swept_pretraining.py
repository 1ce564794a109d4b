"""A score, and the encoder's own measures, against a setting that pretraining swept."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.reports.caveats import faults
from paceline.reports.curves import Line, Panel
from paceline.reports.figures.encoder_scores import iqm_line, pretrained_methods, rank_caveat
from paceline.reports.figures.lines import line_figures
from paceline.reports.figures.sheet import PrintFigure, numbered
from paceline.reports.figures.swept_settings import Series, find_swept_settings
from paceline.reports.findings import Findings
from paceline.reports.groups import Group, differing_keys
from paceline.reports.phrases import capitalised, listed, tasks_and_seeds
from paceline.reports.pretrained import Start, mean_measures
from paceline.reports.setting_names import name_of

_PREFIX = "encoder/"


def _with_encoder_settings(start: Start) -> Group:
    """Returns the group as one run whose settings include those of its pretraining."""
    run, pretraining = start.group.scored[0], start.encoders[0].run.settings
    settings = run.settings | {_PREFIX + key: value for key, value in pretraining.items()}
    return replace(start.group, results=[replace(run, settings=settings | {"encoder": "any"})])


def _by_name(every: list[Series], swept_keys: set[str]) -> dict[str, Series]:
    """Names each series by its objective, and by what sets it apart from others that have it."""
    firsts, named = [next(iter(series.values())).scored[0] for series in every], {}
    for run, series in zip(firsts, every, strict=True):
        objective = run.settings[f"{_PREFIX}aux.name"]
        rivals = [other for other in firsts if other.settings[f"{_PREFIX}aux.name"] == objective]
        keys = (key for key in differing_keys(rivals) if key not in swept_keys)
        words = (f"{key.removeprefix(_PREFIX)}={run.settings.get(key)}" for key in keys)
        name = " ".join([objective, *words])
        named[str(run.method) if name in named else name] = series
    return named


def swept_pretraining(findings: Findings) -> Iterator[PrintFigure]:
    """Yields `pretraining-KEY` for each number in which otherwise equal pretrainings differ."""
    style = findings.style
    for number, comparison, starts in pretrained_methods(findings):
        measures = {label: mean_measures(own) for label, own in starts.items()}
        stand_ins = [_with_encoder_settings(own[0]) for own in starts.values()]
        for prefixed, swept in find_swept_settings(stand_ins).items():
            if (key := prefixed.removeprefix(_PREFIX)) == prefixed:
                continue
            (every,) = swept.series.values()
            lines: dict[str, list[Line]] = {}
            for name, series in _by_name([*every.values()], {prefixed, *swept.followers}).items():
                values = {group.label: value for value, group in series.items()}
                scores = iqm_line(comparison, name, values)
                lines.setdefault(f"IQM of {comparison.scale}", []).append(scores)
                encoders = [{e.run.path for s in starts[m] for e in s.encoders} for m in values]
                for measure in measures[next(iter(values))]:
                    if all(measure in measures[label] for label in values):
                        y = np.array([measures[label][measure] for label in values])
                        line = Line(name, scores.x, y, runs=np.array([*map(len, encoders)]))
                        lines.setdefault(measure, []).append(line)
            shown = {g.label: starts[g.label] for own in every.values() for g in own.values()}
            groups = [start.group for own in shown.values() for start in own]
            x_label = name_of(key, style)
            followers = [name_of(own.removeprefix(_PREFIX), style) for own in swept.followers]
            caption = (
                f"The interquartile mean and the encoders' mean measures against {x_label} in "
                f"pretraining, over {tasks_and_seeds(groups)}. The 95% "
                f"intervals are over those seeds.{rank_caveat(shown)}"
            )
            caption += f" With it change {listed(followers)}." if followers else ""
            caption += faults(findings, groups)
            panels = [
                Panel("", capitalised(x_label), y_label, own, "values")
                for y_label, own in lines.items()
            ]
            name = numbered("pretraining-" + re.sub(r"[^\w.]+", "-", key), number)
            yield from line_figures(style, name, panels, caption)
