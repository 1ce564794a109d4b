import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from generate import generated_files
from runs import Command, assert_orderly

from figures.markers import TABLES
from paceline.bench.catalogue import BENCHMARKS
from paceline.reports.runs import find_results
from paceline_base import PACKAGES

ROOT = Path(__file__).parent.parent


def test_generated_files_are_current():
    files = generated_files()
    assert [path for path, text in files.items() if (ROOT / path).read_text() != text] == []
    marked = re.findall(r"<!-- table: (\w+) -->", "".join(files.values()))
    assert sorted(marked) == sorted(TABLES)


@pytest.mark.parametrize("name", BENCHMARKS)
def test_a_kept_benchmark_row_follows_from_its_rounds_and_todays_target(name):
    rows = json.loads((ROOT / "results/bench/rows.json").read_text())
    (row,) = [row for row in rows if row["name"] == name]
    ours, baseline = np.array(row["ours_by_round"]), np.array(row["baseline_by_round"])
    assert [row["ours"], row["baseline"]] == pytest.approx([np.median(ours), np.median(baseline)])
    assert row["ratio"] == pytest.approx(np.median(ours) / np.median(baseline))
    assert row["ratio_range"] == pytest.approx([min(ours / baseline), max(ours / baseline)])
    assert (row["target"], row["quick"]) == (BENCHMARKS[name].target, False)


@pytest.mark.parametrize("name", ["chaos", "soak"])
def test_the_kept_reliability_runs_passed_their_checks(name):
    assert all(
        json.loads((ROOT / f"results/reliability/{name}.json").read_text())["checks"].values()
    )


def test_every_installed_package_is_named_for_paceline_and_typed():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    folders = [
        Path(name) for name in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    ]
    assert sorted(folder.name for folder in folders) == sorted(PACKAGES)
    assert all(f.name.startswith("paceline") and (ROOT / f / "py.typed").exists() for f in folders)


def test_the_kept_results_give_the_scores_that_their_runs_recorded():
    results, _ = find_results([ROOT / "results"])
    scored = [result for result in results if result.is_scored]
    assert len(scored) > 10
    for result in scored:
        recorded = result.summary["eval_return" if result.measure == "return" else "eval_success"]
        assert result.curve[-1, 2] == pytest.approx(recorded)


@pytest.mark.long
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_an_installed_copy_runs_from_any_directory(kind, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    pip, requirement = tmp_path / "venv/bin/pip", f"paceline[all] @ git+file://localhost{ROOT}"
    if kind == "wheel":
        subprocess.run([pip, "wheel", "-q", "--no-deps", "-w", tmp_path, ROOT], check=True)
        requirement = f"{next(tmp_path.glob('*.whl'))}[all]"
    subprocess.run([pip, "install", "-q", "-c", ROOT / "constraints.txt", requirement], check=True)
    (tmp_path / "replay.py").write_text("raise SystemExit('shadowed')")
    arguments = [
        "train",
        "dmc:cartpole_balance",
        "--preset",
        "smoke",
        "--aux",
        "taco",
        "--out",
        "run",
    ]
    options = {
        "program": [tmp_path / "venv/bin/paceline"],
        "cwd": tmp_path,
        "env": {"PYTHONPATH": ""},
    }
    with Command(*arguments, **options) as run:
        run.finish()
    assert_orderly(tmp_path / "run", [800, 1600])
