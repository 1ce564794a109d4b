"""On random sets of runs, a report's tables and figures agree with the runs and with each other."""

import csv
import re
from collections import defaultdict
from itertools import product

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats
from written_runs import write_run

import paceline

TASKS = {"dmc:walker_run": "Walker Run", "dmc:hopper_hop": "Hopper Hop"}
METHODS = {"drqv2": "none", "drqv2+curl": "curl", "drqv2+vae": "vae"}
MARKS = [0, 250_000, 500_000, 1_000_000]
SCALE = 1000


def write_random_runs(folder, rng):
    """Returns the finished runs' (seeds, marks) scores by task and method, and the failures."""
    scores, failures = defaultdict(list), 0
    for number, (task, label) in enumerate(product([*TASKS][: rng.choice([1, 2, 2])], METHODS)):
        kind, level = rng.choice(["spread", "spread", "all or none", "equal"]), rng.uniform(0, 900)
        failure_chance, envs = rng.choice([0, 0, 0.3, 0.3, 1]), 3 if label == "drqv2+vae" else 1
        for seed in range(rng.integers(1, 6)):
            curve = {
                "spread": rng.normal(level, 60, len(MARKS)).clip(0, SCALE).round(2),
                "all or none": np.full(len(MARKS), SCALE * rng.integers(2)),
                "equal": np.zeros(len(MARKS)),
            }[kind].tolist()
            interval = -(-250_000 // (2 * envs)) * 2 * envs
            delays = np.r_[0, rng.choice([0, 0, 2, 64, 700], len(MARKS) - 1)]
            frames = (np.array(MARKS) // 250_000 * interval + delays).tolist()
            has_failed = number > 1 and rng.random() < failure_chance
            status, end = (rng.choice(["failed", "running"]), 2) if has_failed else ("finished", 4)
            options = {"aux": METHODS[label], "frames": "1M", "eval.every_frames": "250k"}
            options |= {"actor.envs": envs, "marks": frames[:end]}
            write_run(folder / f"{number}-{seed}", task, seed, curve[:end], status, **options)
            failures += has_failed
            if not has_failed:
                scores[TASKS[task], label].append(curve)
    return {key: np.array(own) for key, own in scores.items()}, failures


def numbers(path, keys, columns, **wanted):
    """Returns some columns of a CSV file by its key columns, with NaN for empty cells."""
    rows = csv.DictReader(path.read_text().splitlines()) if path.exists() else []
    return {
        tuple(TASKS.get(row[key], row[key]) for key in keys): [
            float(row[c] or "nan") for c in columns
        ]
        for row in rows
        if all(row[key] == value for key, value in wanted.items()) and row.get("seeds") != ""
    }


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, values in expected.items():
        assert found[key] == pytest.approx(values, nan_ok=True, abs=1e-9), key


def mean_and_interval(scores):
    if not np.ptp(scores):
        return [scores.mean(), np.nan, np.nan]
    ends = stats.t.interval(0.95, len(scores) - 1, scores.mean(), stats.sem(scores))
    return [scores.mean(), *np.clip(ends, 0, SCALE)]


def check_each_task(out, scores):
    for place, suffix in ((2, "-at-500k"), (3, "")):
        true = {key: mean_and_interval(own[:, place]) for key, own in scores.items()}
        cells = numbers(
            out / f"tables/results{suffix}.csv", ("row", "method"), ("value", "low", "high")
        )
        assert_same({key: cells[key] for key in cells if key[0] in TASKS.values()}, true)
        points = ("panel", "method"), ("y", "low", "high")
        assert_same(numbers(out / "figures/curves.csv", *points, x=f"{MARKS[place]}.0"), true)
        gains = numbers(out / f"tables/gain{suffix}.csv", ("row", "method"), ("score", "gain"))
        assert_same(
            {key: own for key, own in gains.items() if key[0] != "IQM"},
            {
                (task, label): [mean, mean - true[task, "drqv2"][0]]
                for (task, label), (mean, *_) in true.items()
                if label != "drqv2" and (task, "drqv2") in true
            },
        )
    columns = ("mean", "95% low", "95% high")
    listed = numbers(out / "tables/scores.csv", ("task", "method"), columns)
    assert_same({key: own for key, own in listed.items() if not np.isnan(own[0])}, true)
    bars = numbers(
        out / "figures/task-scores.csv", ("panel", "row", "method"), ("value", "low", "high")
    )
    for (panel, row, label), own in bars.items():
        assert_same({0: np.multiply(own, SCALE)}, {0: true[panel or row, label]})
    gains = numbers(out / "tables/gain.csv", ("row", "method"), ("gain", "95% low", "95% high"))
    for key, own in numbers(
        out / "figures/gain.csv", ("row", "method"), ("value", "low", "high")
    ).items():
        assert_same({key: np.multiply(own, SCALE)}, {key: gains[key]})


def check_aggregates(out, scores):
    ends = ("value", "low", "high")
    table = numbers(
        out / "tables/aggregates.csv", ("statistic", "method"), ("value", "95% low", "95% high")
    )
    table = {(name[0].upper() + name[1:], label): own for (name, label), own in table.items()}
    assert_same(numbers(out / "figures/aggregates.csv", ("panel", "method"), ends), table)
    assert not any(value < -1e-9 or value > 1 + 1e-9 for own in table.values() for value in own)
    cells = numbers(out / "tables/results.csv", ("row", "method"), ends)
    shown = {key: own for key, own in table.items() if key[0] in ("Mean", "IQM")}
    assert_same({key: own for key, own in cells.items() if key[0] not in TASKS.values()}, shown)
    iqms = {(label,): own for (name, label), own in table.items() if name == "IQM"}
    points = ("method",), ("y", "low", "high")
    assert_same(numbers(out / "figures/aggregate-frames.csv", *points, x="1000000.0"), iqms)
    assert_same(numbers(out / "figures/aggregate-time.csv", *points), iqms)  # Its last points.
    for label, (gain,) in numbers(
        out / "tables/gain.csv", ("method",), ("gain",), row="IQM"
    ).items():
        assert gain == pytest.approx(iqms[label][0] - iqms["drqv2",][0])
    labels = {label for _, label in scores}
    shared = [task for task in TASKS.values() if all((task, label) in scores for label in labels)]
    for label in labels if shared else ():
        mean = np.mean([scores[task, label][:, -1].mean() for task in shared]) / SCALE
        assert table["Mean", label][0] == pytest.approx(mean)
    chances = numbers(out / "tables/improvement.csv", ("method", "over"), ("probability",))
    chances |= {pair[::-1]: [1 - chance] for pair, (chance,) in chances.items()}
    for (label,), (chance,) in numbers(
        out / "figures/improvement.csv", ("method",), ("value",)
    ).items():
        assert chance == pytest.approx(1 - chances["drqv2", label][0])


def check_bold_type(out):
    rows = defaultdict(lambda: {"yes": [], "no": []})
    for cell in csv.DictReader((out / "tables/results.csv").read_text().splitlines()):
        rows[cell["row"]][cell["bold"]].append(float(cell["value"]))
        assert cell["bold"] == "no" or int(cell["runs"]) > 1
    assert all(min(row["yes"], default=np.inf) > max(row["no"]) for row in rows.values())
    bold = (out / "tables/results.tex").read_text().count(r"\mathbf")
    assert bold == sum(len(row["yes"]) for row in rows.values())


@pytest.mark.parametrize(
    ("seed", "is_drawn"),
    [
        *((seed, False) for seed in range(3)),
        *(pytest.param(seed, seed < 6, marks=pytest.mark.long) for seed in range(3, 40)),
    ],
)
def test_every_table_and_figure_agrees_with_the_runs(seed, is_drawn, tmp_path, monkeypatch):
    if not is_drawn:  # Rendering takes most of a report's time.
        monkeypatch.setattr(Figure, "savefig", lambda *_, **__: None)
    scores, failures = write_random_runs(tmp_path / "runs", np.random.default_rng(seed))
    out = tmp_path / "out"
    built = paceline.report(tmp_path / "runs", out=out, at="500k", baseline="drqv2")
    check_each_task(out, scores)
    check_aggregates(out, scores)
    check_bold_type(out)
    tables = (own for name, own in built.tables.items() if name.startswith(("results", "gain")))
    for part in (*tables, *built.figures.values()):
        assert re.findall(r"Not counted: (\d+)", part.caption) == [str(failures)] * bool(failures)
    assert re.findall(r", (\d+) failed or", built.methods) == [str(failures)] * bool(failures)
