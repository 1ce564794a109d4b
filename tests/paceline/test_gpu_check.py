"""`make gpu-check`, in a Python that has only what a bare GPU machine has."""

import json
import subprocess
import sys
import sysconfig
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from paceline.gpu_check.__main__ import PARTS

ROOT = Path(__file__).parents[2]
WHEELS = Path(sys.prefix, "wheels")  # `make test` gathers them for this Python.


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    venv = tmp_path_factory.mktemp("bare")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    site = Path(sysconfig.get_path("purelib", vars={"base": venv}))
    wanted = ["torch", "numpy", "numba", "safetensors"]
    for name in wanted:
        package = distribution(name)
        needs = map(Requirement, package.requires or [])
        wanted += {n.name for n in needs if not n.marker or n.marker.evaluate()} - {*wanted}
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    for absent in ("ray", "redis", "pydantic", "gymnasium", "pytest"):
        assert subprocess.run([venv / "bin/python", "-I", "-c", f"import {absent}"]).returncode
    return venv / "bin/python"


def gpu_check(python, out, arguments, wheels=WHEELS):
    make = ["make", "gpu-check", f"PYTHON={python}", f"WHEELS={wheels}"]
    make.append(f"ARGS=--tiny --seconds 550 --out {out} {arguments}")
    code = subprocess.run(make, cwd=ROOT).returncode
    report = json.loads(out.read_text())
    assert (code == 0) == report["passed"]
    return report


def test_every_part_runs_on_a_cpu_from_the_gathered_wheels(bare_python, tmp_path):
    assert 0 < sum(wheel.stat().st_size for wheel in WHEELS.glob("*.whl")) < 60e6
    report = gpu_check(bare_python, tmp_path / "report.json", "--device cpu")
    parts = report["parts"]
    assert {name: part.get("output") for name, part in parts.items()} == dict.fromkeys(PARTS)
    assert report["passed"]
    assert "ray" not in parts["machine"]["versions"]
    assert parts["training"]["return"] > 4.6
    assert parts["tests"]["tests_passed"] >= 5
    assert parts["update-drqv2"]["ratio"] > 0 < parts["gather"]["batches_per_second"]


def test_it_goes_on_after_a_part_fails(bare_python, tmp_path):
    (tmp_path / "wheels").mkdir()
    (tmp_path / "wheels/one.whl").symlink_to(next(WHEELS.glob("msgpack*")))
    report = gpu_check(bare_python, tmp_path / "report.json", "gather", tmp_path / "wheels")
    assert not report["passed"]
    assert [*report["parts"]] == ["machine", "gather"]
    assert all("make gpu-wheels" in part["output"] for part in report["parts"].values())
