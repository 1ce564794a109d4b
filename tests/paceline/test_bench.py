"""That the benchmarks run and report honestly. No test asserts a speed."""

import json
import math
import os
from importlib.machinery import PathFinder
from pathlib import Path

import pytest
from runs import Command

from paceline.bench import catalogue
from paceline.bench.catalogue import BENCHMARKS
from paceline.bench.rows import Options, interleave, timed

IN_CI = ["replay-compressed", "help"]
ONLY_TORCH = """
import sys
absent = "ray redis prometheus_client numba lz4 cv2 gymnasium ale_py dm_control metaworld mujoco"
sys.modules.update(dict.fromkeys(absent.split()))
"""


def bench(*arguments, **options):
    with Command("bench", "--quick", "--json", *arguments, **options) as command:
        rows = json.loads(command.finish().stdout)
    for row in rows:
        assert 0 < row["ours"] < math.inf and 0 < row["baseline"] < math.inf
        assert (row["met"], row["quick"], bool(row["unit"])) == (None, True, True)
        assert row["hardware"]["cores"] >= 1 and row["versions"]["torch"].startswith("2.")
    return rows


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in IN_CI else [pytest.mark.long]) for n in BENCHMARKS]
)
def test_a_benchmark_gives_its_row(name):
    assert [row["name"] for row in bench(name.upper())] == [name]


@pytest.mark.parametrize(
    "device",
    [pytest.param("cpu", marks=pytest.mark.long), pytest.param("cuda", marks=pytest.mark.gpu)],
)
def test_learner_benchmarks_need_neither_ray_nor_a_simulator(device, tmp_path):
    earlier = PathFinder.find_spec("sitecustomize", paths := os.environ["PYTHONPATH"].split(":"))
    standin = Path(earlier.origin).read_text() if earlier else ""  # The file below hides its own.
    (tmp_path / "sitecustomize.py").write_text(ONLY_TORCH + standin)
    only_torch = {"PYTHONPATH": ":".join([str(tmp_path), *paths])}
    names = ["update-taco-fused", "update-rainbow"]
    rows = bench(*names, "--device", device, env=only_torch)
    assert rows[1]["note"].startswith("WITHOUT sampling")
    with Command("bench", "actor-atari", env=only_torch) as command:
        assert "pip install '.[atari]'" in command.finish(2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["update-drq"], "Did you mean update-drqv2"),
        (["help", "--device", "cuda"], "Drop --device"),
        (["--device", "tpu"], "Use cpu or cuda"),
    ],
)
def test_bad_input_names_the_fix(arguments, words):
    with Command("bench", *arguments) as command:
        assert words in command.finish(2).stderr


@pytest.mark.parametrize(
    ("name", "row", "met"),
    [
        ("actor-atari", {"ratio": 2.0}, True),
        ("actor-atari", {"ratio": 1.99}, False),
        ("replay-compressed", {"ratio": 9, "within_limits": False}, False),
        ("feed-drqv2", {"ratio": 0.5, "batches_per_core_second": 1000}, True),
        ("feed-drqv2", {"ratio": 1.0, "batches_per_core_second": 999}, False),
        ("allocator", {"ratio": 9}, None),
    ],
)
def test_a_row_is_judged_by_its_own_figure_and_limits(name, row, met, monkeypatch):
    monkeypatch.setattr(catalogue, "call_in_child", lambda *_, **__: dict(row))
    assert catalogue.measure(name, Options())["met"] is met


def test_a_rate_is_the_units_done_over_the_time_that_passed():
    clock = [100.0]

    def work():
        clock[0] += 0.25

    assert timed(work, calls=8, units_per_call=32, clock=lambda: clock[0])() == 128


def test_sides_take_turns_and_the_warm_up_is_left_out():
    order = []

    def side(name, rates):
        return lambda: order.append(name) or rates.pop(0)

    row = interleave(side("a", [99, 4, 6, 50]), side("b", [99, 2, 1, 5]), rounds=3).row("x")
    assert "".join(order) == "abbaabba"
    assert (row["ours"], row["baseline"], row["ratio"]) == (6, 2, 3)
    assert row["ratio_range"] == [2, 10]
    assert (row["ours_by_round"], row["baseline_by_round"]) == ([4, 6, 50], [2, 1, 5])
