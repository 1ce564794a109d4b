import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from generate import generated_files
from runs import Command, assert_orderly

from figures.markers import TABLES
from paceline.bench import chaos, soak
from paceline.bench.catalogue import BENCHMARKS
from paceline.bench.rows import Rates
from paceline.reports.runs import find_results
from paceline_base import PACKAGES

ROOT = Path(__file__).parent.parent


def test_generated_files_are_current():
    files = generated_files()
    assert [path for path, text in files.items() if (ROOT / path).read_text() != text] == []
    marked = re.findall(r"<!-- table: (\w+) -->", "".join(files.values()))
    assert sorted(marked) == sorted(TABLES)


def kept(name):
    return json.loads((ROOT / "results" / name).read_text())


@pytest.mark.parametrize("row", kept("bench/rows.json"), ids=lambda row: row["name"])
def test_a_kept_benchmark_row_follows_from_its_rounds_and_todays_target(row):
    again = Rates(row["ours_by_round"], row["baseline_by_round"]).row(row["unit"])
    for key in ("ours", "baseline", "ratio", "ratio_range", "rounds"):
        assert row[key] == pytest.approx(again[key])
    assert (row["target"], row["quick"]) == (BENCHMARKS[row["name"]].target, False)


def failed(checks):
    return [name for name, passed in checks.items() if not passed]


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({}, []),
        ({"status": "failed"}, ["finished"]),
        ({"restarts": 19}, ["every kill counted"]),
        ({"steps_lost": 0}, ["every step counted"]),
        ({"samples_per_insert": 30}, ["ratio kept"]),
        ({"eval_return": 300}, ["learned"]),
    ],
)
def test_the_kept_chaos_run_passes_checks_that_each_notice_a_fault(fault, expected):
    kills = sum(kept("reliability/chaos.json")["kills"].values())
    assert failed(chaos.checks(kept("reliability/chaos/summary.json") | fault, kills)) == expected


@pytest.mark.parametrize(
    ("fault", "leaked_megabytes", "expected"),
    [
        ({}, 0, []),
        ({"restarts": 1}, 0, ["ran undisturbed"]),
        ({"steps_stored": 70_000}, 0, ["ten wraps"]),
        ({}, 80, ["flat memory"]),
    ],
)
def test_the_kept_soak_passes_checks_that_each_notice_a_fault(fault, leaked_megabytes, expected):
    megabytes = kept("reliability/soak.json")["megabytes_by_quarter_after_two_wraps"]["total"]
    megabytes[-1] += leaked_megabytes
    summary = kept("reliability/soak/summary.json") | fault
    assert failed(soak.checks(summary, megabytes)) == expected


def test_the_changelog_begins_with_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert re.findall(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[0] == version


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
