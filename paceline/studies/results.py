"""Turns a study's samples into its table, verdict and plot."""

import csv
import io
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, fields
from statistics import median

from paceline.studies.measuring import Sample
from paceline_services.records.figures import to_png

_LIMITS = {
    "actors": "the actors limit",
    "learner": "the learner limits",
    "replay": "replay limits",
    "evaluator": "the evaluator limits",
}


@dataclass(frozen=True)
class Point:
    mode: str
    actors: int
    shards: int
    frames_per_second: float
    updates_per_second: float
    efficiency: float  # Frames a second for each actor, over the same at the fewest actors.
    policy_lag: float
    bottleneck: str
    oversubscribed: bool
    frames_per_second_min: float
    frames_per_second_max: float
    repeats: int
    simulated: bool


def summarise(samples: Iterable[Sample], simulated: bool) -> list[Point]:
    """Medians over the repeats."""
    groups = defaultdict(list)
    for sample in samples:
        groups[sample.mode, sample.shards, sample.actors].append(sample)
    points, first_rates = [], dict[tuple[str, int], float]()
    for (mode, shards, actors), repeats in sorted(groups.items()):
        rates = [sample.frames_per_second for sample in repeats]
        for_each = median(rates) / actors
        points.append(
            Point(
                mode=mode,
                actors=actors,
                shards=shards,
                frames_per_second=round(median(rates), 1),
                updates_per_second=round(median(s.updates_per_second for s in repeats), 2),
                efficiency=round(for_each / first_rates.setdefault((mode, shards), for_each), 3),
                policy_lag=round(median(s.policy_lag for s in repeats), 1),
                bottleneck=Counter(s.bottleneck for s in repeats).most_common(1)[0][0],
                oversubscribed=any(actors + s.learner_threads > s.cores for s in repeats),
                frames_per_second_min=round(min(rates), 1),
                frames_per_second_max=round(max(rates), 1),
                repeats=len(repeats),
                simulated=simulated,
            )
        )
    return points


def to_csv(points: list[Point]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, [field.name for field in fields(Point)], lineterminator="\n")
    writer.writeheader()
    writer.writerows(map(asdict, points))
    return text.getvalue()


def _series(points: list[Point]) -> dict[str, list[Point]]:
    series = defaultdict(list)
    for point in points:
        mode = "Fixed ratio" if point.mode == "fixed" else "Free-running"
        series[f"{mode}, {_count(point.shards, 'shard')}"].append(point)
    return series


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def verdict(points: list[Point]) -> str:
    lines = []
    for name, series in _series(points).items():
        last = series[-1]
        others = [point for point in series if point.bottleneck != last.bottleneck]
        where = f"beyond {_count(others[-1].actors, 'actor')}" if others else "at every count"
        lines.append(
            f"{name}: {_LIMITS[last.bottleneck]} {where}. At {_count(last.actors, 'actor')}: "
            f"{last.frames_per_second:,.0f} frames/s, {last.efficiency:.0%} efficiency."
        )
    if crowded := [point.actors for point in points if point.oversubscribed]:
        lines.append(f"From {_count(min(crowded), 'actor')} on, the cores are oversubscribed.")
    if any(point.simulated for point in points):
        lines.append(
            "The environment is simulated: it sleeps, so its actors need little of a core."
        )
    return "\n".join(lines)


def draw(points: list[Point], title: str) -> bytes:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9.5, 3.9), layout="constrained")
    figure.suptitle(title, parse_math=False)
    frames, updates = figure.subplots(1, 2)
    for name, series in _series(points).items():
        actors = [point.actors for point in series]
        for axes, column in ((frames, "frames_per_second"), (updates, "updates_per_second")):
            values = [getattr(point, column) for point in series]
            colour = axes.plot(actors, values, label=name)[0].get_color()
            fills = ["white" if point.oversubscribed else colour for point in series]
            axes.scatter(actors, values, facecolors=fills, edgecolors=colour, zorder=3)
        lows, highs = (
            [getattr(p, f"frames_per_second_{end}") for p in series] for end in ("min", "max")
        )
        frames.fill_between(actors, lows, highs, color=colour, alpha=0.2, linewidth=0)
        if series[0].mode != "fixed":
            ideal = [series[0].frames_per_second * count / actors[0] for count in actors]
            frames.plot(actors, ideal, ":", color=colour, label="linear scaling")
    for axes, label in ((frames, "frames a second"), (updates, "updates a second")):
        axes.set(xlabel="actors (hollow: cores oversubscribed)", ylabel=label, ylim=(0, None))
        axes.set_xticks(sorted({point.actors for point in points}))
        axes.grid(alpha=0.25)
    frames.legend()
    return to_png(figure)
