"""A study's figures for print: rates, stages, cost, latency, the target score and predictions."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from paceline.reports.curves import Line, Panel
from paceline.reports.figures.bars import Bar, bar_figures
from paceline.reports.figures.lines import line_figures
from paceline.reports.figures.sheet import PrintFigure, printing
from paceline.reports.style import Style
from paceline.reports.tables import Table, known
from paceline.studies.findings import Study
from paceline.studies.model import Prediction
from paceline.studies.results import TARGET_COSTS, Point
from paceline.studies.samples import Sample
from paceline.studies.setups import LEARNERS_KEY, value_text
from paceline_base.names import counted

_BAR_PANELS = 4
_LOGARITHMIC_RATIO = (
    8  # Of the most to the fewest processes, at which rates get a logarithmic axis.
)
_SPREAD = "Dots are medians over the repeats, and bars are Student's 95% intervals of their mean."
# Each figure's caption, and the label of each column that it draws.
_FIGURES: dict[str, tuple[str, dict[str, str]]] = {
    "rates": (
        "Frames collected and updates made in a second.",
        {"frames_per_second": "Frames a second", "updates_per_second": "Updates a second"},
    ),
    "stages": (
        "Each stage's share of the time of one process of its role. A learner draws on a thread of "
        "its own, beside its updates.",
        {
            "actor_step_share": "Actor: stepping",
            "actor_send_share": "Actor: sending",
            "actor_sync_share": "Actor: getting weights, allowances",
            "actor_wait_share": "Actor: waiting",
            "shard_serve_share": "Shard: serving",
            "learner_update_share": "Learner: updating",
            "learner_draw_share": "Learner: drawing",
            "learner_wait_share": "Learner: waiting",
        },
    ),
    "cost": (
        "What all of a run's processes use. Memory is their summed resident memory, which counts "
        "shared libraries in each process.",
        {
            "cpu_cores": "CPU cores",
            "core_hours_per_million_frames": "Core-hours for a million frames",
            "memory_bytes": "Memory, bytes",
            "network_bytes_per_second": "Network, bytes a second",
            "gpu_busy": "GPU load",
        },
    ),
    "latency": (
        "Latencies in seconds, and the age in updates of the weights that actors act with.",
        {
            f"{name}_{suffix}": f"{label} ({quantile})"
            for suffix, quantile in (("p50", "median"), ("p99", "99th percentile"))
            for name, label in (
                ("insert_seconds", "Insert, s"),
                ("draw_seconds", "Draw, s"),
                ("weight_delivery_seconds", "Weight delivery, s"),
                ("policy_lag_updates", "Policy lag, updates"),
            )
        },
    ),
    "target": (
        "What it takes to reach the target score. A run that never reaches it counts as taking "
        "forever, so a point is not reached if half or more of its runs did not get there.",
        dict(zip(TARGET_COSTS, ("Seconds", "Frames", "Core-hours"), strict=True)),
    ),
}


@dataclass(frozen=True)
class Dot:
    """A dot is one value in a study's figure. Its `y` is NaN if a target score was not reached."""

    series: str
    kind: str  # `measured`, `linear ideal`, `predicted` or `predicted, left out`.
    x: float
    y: float
    interval: tuple[float, float] | None = None
    oversubscribed: bool | None = None
    unsettled: bool | None = None

    @property
    def caveats(self) -> list[str]:
        holds = {"oversubscribed": self.oversubscribed, "not settled": self.unsettled}
        return [name for name in holds if holds[name]] + ["not reached"] * math.isnan(self.y)


Charts = dict[str, list[Dot]]  # The dots of each panel, by the label of its y axis.


def _coordinates(point: Point) -> dict[str, object]:
    return {"actors": point.actors, "shards": point.shards, **point.varied, "mode": point.mode}


@dataclass(frozen=True)
class _Layout:
    """Which of a study's axes runs along x, and which others tell its series apart."""

    x_key: str | None  # None if no varied setting is a number.
    series_keys: list[str]

    @classmethod
    def of(cls, points: list[Point]) -> "_Layout":
        rows = [_coordinates(point) for point in points]
        varied = [key for key in rows[0] if len({value_text(row[key]) for row in rows}) > 1]
        numeric = (key for key in varied if all(type(row[key]) in (int, float) for row in rows))
        x_key = next(numeric, None)
        return cls(x_key, [key for key in varied if key != x_key])

    def series(self, point: Point) -> str:
        values = _coordinates(point)
        plain = {"mode": point.mode, "shards": counted(point.shards, "shard")}
        parts = [plain.get(key) or f"{key}={value_text(values[key])}" for key in self.series_keys]
        return ", ".join(parts) or point.mode

    def dot(self, point: Point, column: str) -> Dot:
        x = _coordinates(point)[self.x_key or "actors"]
        assert isinstance(x, int | float)
        marks = point.oversubscribed, point.unsettled
        value, interval = point.median(column), point.interval(column)
        return Dot(
            self.series(point),
            "measured",
            x,
            math.nan if value is None else value,
            interval,
            *marks,
        )


def _ideals(dots: list[Dot]) -> list[Dot]:
    """Returns for each series the rate of its first point, multiplied as its count is."""
    firsts: dict[str, Dot] = {}
    for dot in sorted(dots, key=lambda dot: dot.x):
        firsts.setdefault(dot.series, dot)
    rates = {series: first.y / first.x for series, first in firsts.items()}
    return [Dot(dot.series, "linear ideal", dot.x, rates[dot.series] * dot.x) for dot in dots]


def _charts(points: list[Point], layout: _Layout, labels: Mapping[str, str]) -> Charts:
    scaling_column = {"actors": "frames_per_second", LEARNERS_KEY: "updates_per_second"}
    charts = {}
    for column, label in labels.items():
        if dots := [layout.dot(point, column) for point in points if point.by_repeat.get(column)]:
            has_ideal = column == scaling_column.get(layout.x_key or "")
            charts[label] = dots + (_ideals(dots) if has_ideal else [])
    return charts


def _panel(x_label: str, y_label: str, dots: list[Dot]) -> Panel:
    """Returns a panel whose measured dots are joined, unless predictions run beside them."""
    kinds, members, lines = {dot.kind for dot in dots}, defaultdict(list), []
    for dot in sorted(dots, key=lambda dot: dot.x):
        own = "measured alone" if dot.kind == "measured" and "predicted" in kinds else dot.kind
        for kind in (own, *dot.caveats):
            ends = dot.interval if dot.interval and kind == own else (math.nan, math.nan)
            members[dot.series, kind].append((dot.x, dot.y, *ends))
    for (series, kind), rows in members.items():
        values = np.transpose(rows)
        lines.append(Line(series, values[0], values[1], values[2:], kind=kind))
    places = [dot.x for dot in dots]
    if len(kinds) > 1 and max(places) >= _LOGARITHMIC_RATIO * min(places):
        return Panel("", x_label, y_label, lines, "values", "log")
    is_share = y_label in (*_FIGURES["stages"][1].values(), "GPU load")
    return Panel("", x_label, y_label, lines, "values", "percent" if is_share else "from zero")


def _as_lines(
    style: Style, name: str, x_label: str, charts: Charts, caption: str
) -> list[PrintFigure]:
    columns = ["y is", "series", "kind", "x is", "x", "y", "low", "high"]
    data = Table([*columns, "oversubscribed", "unsettled"])
    for y_label, dot in ((y_label, dot) for y_label, dots in charts.items() for dot in dots):
        names = [y_label, dot.series, "not reached" if math.isnan(dot.y) else dot.kind, x_label]
        numbers = [dot.x, *known([dot.y]), *known(dot.interval)]
        data.rows.append([*names, *numbers, dot.oversubscribed, dot.unsettled])
    panels = [_panel(x_label, y_label, dots) for y_label, dots in charts.items()]
    figures = line_figures(style, name, panels, caption, is_wide=len(panels) > 1)
    return [replace(figure, data=data) for figure in figures]


def _as_rows(style: Style, name: str, charts: Charts, caption: str) -> Iterator[PrintFigure]:
    """Draws a row for each point, for a study in which no varied setting is a number."""
    for start in range(0, len(charts), _BAR_PANELS):
        bars = []
        for y_label in list(charts)[start : start + _BAR_PANELS]:
            for dot in charts[y_label]:
                row = dot.series + (f" ({', '.join(dot.caveats)})" if dot.caveats else "")
                ends = None if dot.interval is None else np.array(dot.interval)
                bars.append(Bar(y_label, row, dot.series, dot.y, ends))
        yield from bar_figures(style, f"{name}-2" if start else name, bars, "", caption, level=None)


def _prediction_figures(style: Style, found: Study, samples: list[Sample]) -> list[PrintFigure]:
    varied = _Layout.of(found.points)
    others = [key for key in (varied.x_key, *varied.series_keys) if key and key != "actors"]
    layout = _Layout("actors", others)
    learners = {sample.setup: sample.learners for sample in samples}
    names = {
        (point.setup.workload, point.shards, learners[point.setup]): layout.series(point)
        for point in found.points
    }

    def dots_of(predictions: list[Prediction], kind: str) -> list[Dot]:
        return [
            Dot(names[p.workload, p.shards, p.learners], kind, p.actors, p.frames_per_second)
            for p in predictions
        ]

    dots = [layout.dot(point, "frames_per_second") for point in found.points]
    dots += dots_of(found.predictions, "predicted")
    dots += dots_of([check.prediction for check in found.checks], "predicted, left out")
    caption = (
        "Measured rates beside the model's predictions for the same machine. The dashed lines are "
        "predicted from all points. Each + is predicted from the other points alone."
    )
    return _as_lines(style, "prediction", "actors", {"Frames a second": dots}, caption)


def draw_figures(found: Study, samples: list[Sample]) -> dict[str, PrintFigure]:
    style, layout, figures = Style([], []), _Layout.of(found.points), list[PrintFigure]()
    simulated = " The environment is simulated." * any(point.simulated for point in found.points)
    with printing(style):
        for name, (caption, labels) in _FIGURES.items():
            if not (charts := _charts(found.points, layout, labels)):
                continue
            if layout.x_key:
                figures += _as_lines(style, name, layout.x_key, charts, caption)
            else:
                figures += _as_rows(style, name, charts, caption)
        if found.checks:
            figures += _prediction_figures(style, found, samples)
    return {f.name: replace(f, caption=f"{f.caption} {_SPREAD}{simulated}") for f in figures}
