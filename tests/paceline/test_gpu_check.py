"""`make gpu-check`, in a Python that has only what a bare GPU machine has."""

import json
import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from gpu_check import __main__ as check
from gpu_check.bundle import BUNDLE_NAME, listed_packages

ROOT = Path(__file__).parents[2]
WHOLE_RUN_PARTS = ["run-dmc", "run-atari", "simulator", "sharing", "rendering"]


def python_with(venv, wanted):
    """A new Python that has these packages and their own needs, and nothing else."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    for name in wanted:
        package = distribution(name)
        needs = map(Requirement, package.requires or [])
        wanted += {n.name for n in needs if not n.marker or n.marker.evaluate()} - {*wanted}
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    for absent in ("ray", "redis", "lz4", "gymnasium", "mujoco", "pytest"):
        assert subprocess.run([venv / "bin/python", "-I", "-c", f"import {absent}"]).returncode
    return venv / "bin/python"


def gpu_check(out, arguments, *variables):
    make = ["make", "gpu-check", *variables, f"ARGS=--tiny --seconds 1500 --out {out} {arguments}"]
    code = subprocess.run(make, cwd=ROOT).returncode
    report = json.loads(out.read_text())
    assert (code == 0) == report["passed"]
    return report


def assert_passed(report, names):
    outputs = {name: part.get("output") for name, part in report["parts"].items()}
    assert outputs == dict.fromkeys(["machine", *names]) and report["passed"]
    return report["parts"]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder, version = tmp_path_factory.mktemp("bundle"), sysconfig.get_python_version()
    make = ["make", "gpu-wheels", f"WHEELS={folder}", f"GPU_PYTHON={version}"]
    subprocess.run([*make, f"PYTHON={sys.executable}"], cwd=ROOT, check=True)
    assert 0 < (folder / BUNDLE_NAME).stat().st_size < 54e6
    return f"WHEELS={folder}"


@pytest.mark.long
def test_whole_runs_work_from_the_bundle_on_a_cpu(bundle, tmp_path):
    python = python_with(tmp_path / "venv", listed_packages("expected.txt"))
    arguments = f"--device cpu {' '.join(WHOLE_RUN_PARTS)}"
    report = gpu_check(tmp_path / "report.json", arguments, bundle, f"PYTHON={python}")
    parts = assert_passed(report, WHOLE_RUN_PARTS)
    assert parts["machine"]["whole_runs_lack"] == []
    for run in (parts["run-dmc"], parts["run-atari"]):
        assert run["updates_per_second"] > 0 and run["bottleneck"] and run["actor_choice"]
        assert run["cores"]["learner"] > 0 < sum(run["profile"].values()) <= 1.001
    assert parts["simulator"]["acting_steps_per_second"] > 0
    assert len(parts["sharing"]["runs"]) == 2
    assert parts["rendering"]["beside_updates"]["as_tiles"]["frames_per_second"] > 0


@pytest.mark.long
def test_the_other_parts_need_only_torch_beside_the_bundle(bundle, tmp_path):
    python = python_with(tmp_path / "venv", listed_packages("expected.txt")[:4])
    names = [name for name in check.PARTS if name not in ("machine", *WHOLE_RUN_PARTS)]
    arguments = f"--device cpu {' '.join(names)}"
    parts = assert_passed(
        gpu_check(tmp_path / "out.json", arguments, bundle, f"PYTHON={python}"), names
    )
    assert "scipy" in parts["machine"]["whole_runs_lack"]
    assert parts["training"]["return"] > 4.6
    assert parts["tests"]["tests_passed"] >= 5
    assert parts["update-drqv2"]["ratio"] > 0 < parts["gather"]["batches_per_second"]


def run_in_process(monkeypatch, out, *arguments):
    monkeypatch.setattr(sys, "argv", ["check", "--tiny", "--out", str(out), *arguments])
    return check.main(), json.loads(out.read_text())


@pytest.mark.parametrize("whole_runs", [[], pytest.param(["run-dmc"], marks=pytest.mark.long)])
def test_parts_that_are_named_run_from_the_install(whole_runs, tmp_path, monkeypatch):
    names = [*whole_runs, "gather", "training"]
    options = ["--device", "cpu", "--seconds", "550"]
    code, report = run_in_process(monkeypatch, tmp_path / "out.json", *options, *names)
    parts = assert_passed(report, names)
    assert code == 0 and parts["training"]["return"] > 4.6
    assert all(parts[run]["updates_per_second"] > 0 < parts[run]["actors"] for run in whole_runs)


def test_it_goes_on_after_a_part_fails_and_begins_none_that_could_outlast_the_call(
    tmp_path, monkeypatch
):
    assert max(check.PARTS.values()) + check.PARTS["machine"] < check._DEADLINE_SECONDS < 8 * 60
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setitem(check.PARTS, "sharing", 1000)
    code, report = run_in_process(monkeypatch, tmp_path / "out.json", "sharing", "gather")
    assert (code, report["passed"], report["left_out"]) == (1, False, ["sharing"])
    assert [*report["parts"]] == ["machine", "gather"]
    assert "finds no GPU" in report["parts"]["gather"]["output"]
