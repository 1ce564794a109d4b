"""That the benchmarks run and report honestly. No test asserts a speed."""

import json

import pytest
from runs import Command

from paceline.bench.catalogue import BENCHMARKS
from paceline.bench.rows import interleave

IN_CI = ["update-rainbow", "replay-compressed", "help"]
ONLY_TORCH = """
import sys
absent = "ray redis prometheus_client numba lz4 cv2 gymnasium ale_py dm_control metaworld mujoco"
sys.modules.update(dict.fromkeys(absent.split()))
"""


def bench(*arguments, **options):
    with Command("bench", "--quick", "--json", *arguments, **options) as command:
        rows = json.loads(command.finish().stdout)
    for row in rows:
        assert row["ratio"] == row["ours"] / row["baseline"] > 0
        assert (row["met"], row["quick"], bool(row["unit"])) == (None, True, True)
    return rows


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[] if n in IN_CI else [pytest.mark.long]) for n in BENCHMARKS]
)
def test_a_benchmark_gives_its_row(name):
    assert [row["name"] for row in bench(name.upper())] == [name]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_learner_benchmarks_need_neither_ray_nor_a_simulator(device, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(ONLY_TORCH)
    names = ["update-taco-fused", "update-rainbow"]
    rows = bench(*names, "--device", device, env={"PYTHONPATH": str(tmp_path)})
    assert rows[1]["note"].startswith("WITHOUT sampling")
    with Command("bench", "actor-atari", env={"PYTHONPATH": str(tmp_path)}) as command:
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


def test_sides_take_turns_and_the_warm_up_is_left_out():
    order = []

    def side(name, rates):
        return lambda: order.append(name) or rates.pop(0)

    row = interleave(side("a", [99, 4, 6, 50]), side("b", [99, 2, 1, 5]), rounds=3).row("x")
    assert "".join(order) == "abbaabba"
    assert (row["ours"], row["baseline"], row["ratio"]) == (6, 2, 3)
    assert row["ratio_range"] == [2, 10]
