"""The metrics that a monitor serves itself, from the runs' folders. They take in runs that have
ended, whose last scores no scrape would catch."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean

from prometheus_client.core import Metric

from paceline_services.dashboards.watched_run import WatchedRun
from paceline_services.monitoring.exporter import metric_family

MOST_MARKS = 100  # Of one variant's curve.


def describe_experiment(runs: Sequence[WatchedRun]) -> Iterator[Metric]:
    by_variant: dict[str, list[WatchedRun]] = defaultdict(list)
    for run in runs:
        by_variant[run.labels["variant"]].append(run)
    states, curves = [], []
    for seeds in by_variant.values():
        labels = {
            name: text for name, text in seeds[0].labels.items() if name not in ("run", "seed")
        }
        counts = Counter(run.state for run in seeds)
        states += [(labels | {"state": state}, count) for state, count in counts.items()]
        curves += [
            (labels | {"mark": str(mark)}, mean) for mark, mean in _mean_curve(seeds).items()
        ]
    yield metric_family("experiment_runs", "Runs in each state.", states)
    yield metric_family("experiment_return", "Mean return of the runs that reached a mark.", curves)
    finished = [run for run in runs if run.state == "finished"]
    returns = ((run.labels, run.eval_return) for run in finished)
    yield metric_family("final_return", "Mean return at a finished run's end.", returns)
    successes = ((run.labels, run.eval_success) for run in finished)
    yield metric_family("final_success_ratio", "Success rate at a finished run's end.", successes)


def _mean_curve(seeds: Sequence[WatchedRun]) -> dict[int, float]:
    returns: dict[int, list[float]] = defaultdict(list)
    for run in seeds:
        for mark, mean_return in run.returns_by_mark.items():
            returns[mark].append(mean_return)
    marks = sorted(returns)
    while len(marks) > MOST_MARKS:  # By halves, so that a growing curve keeps most of its series.
        marks = [*marks[:-1:2], marks[-1]]
    return {mark: fmean(returns[mark]) for mark in marks}
