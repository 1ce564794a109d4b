"""The parts of the check. Each gives its figures, a `summary`, and a `problem` if it failed."""

import importlib.metadata
import importlib.util
import json
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

try:
    from gpu_check.bundle import listed_packages
    from paceline.bench.catalogue import BENCHMARKS
    from paceline.bench.rows import Options
    from paceline_base.process import mark_as_started_by_paceline
    from paceline_services.system import machine
except ModuleNotFoundError as error:
    sys.exit(f"{error}. Run `make gpu-wheels` where there is a network, and bring its folder.")

_ROOT = Path(__file__).resolve().parents[2]
_TEST_FILES = ["learner/test_acceleration.py", "learner/test_learner.py", "services/test_feed.py"]
_TEST_FILES += ["learner/test_ranks.py", "services/test_inference.py", "services/test_devices.py"]
_TEST_FILES += ["services/test_host_work.py", "learner/test_monitor.py"]
_WHOLE_RUN_TESTS = "services/test_ray_runs.py"  # They need all of Paceline installed.
_SIMULATOR_TESTS = "actors/test_gpu_simulators.py"  # They need OpenCV.
_MOST_TEST_WORKERS = 12


def _is_installed(package: str) -> bool:
    return any(importlib.metadata.distributions(name=package))


def describe_machine(options: Options) -> dict[str, Any]:
    import numba
    import torch

    versions = machine.versions() | {"numba": numba.__version__, "cuda": torch.version.cuda}
    found: dict[str, Any] = {"hardware": machine.hardware(), "versions": versions}
    found["compiler_lacks"] = machine.missing_build_tools()
    found["whole_runs_lack"] = [p for p in listed_packages("expected.txt") if not _is_installed(p)]
    if options.device == "cuda":
        if not machine.gpu_name():
            return found | {"problem": "torch finds no GPU"}
        versions["cudnn"] = torch.backends.cudnn.version()
        found["hardware"]["gpu_memory_bytes"] = machine.gpu_memory_bytes(0)
    device = machine.gpu_name() if options.device == "cuda" else found["hardware"]["cpu"]
    return found | {"summary": f"{device}, torch {torch.__version__}"}


def run_tests(options: Options) -> dict[str, Any]:
    """Runs the CUDA tests. Without a GPU they run on the tests' stand-in for one."""
    is_installed = _is_installed("paceline")
    files = [*_TEST_FILES, *[_WHOLE_RUN_TESTS] * is_installed]
    files += [_SIMULATOR_TESTS] * bool(importlib.util.find_spec("cv2"))
    workers = min(machine.core_count(), _MOST_TEST_WORKERS) if options.device == "cuda" else 0
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "pytest", "-v", "--tb=short", "-p", "no:cacheprovider"]
        command += ["-m", "gpu and not long"]
        command += [f"--numprocesses={workers}", f"--junitxml={folder}/report.xml"]
        code = subprocess.run(
            [*command, *(f"tests/{file}" for file in files)], cwd=_ROOT
        ).returncode
        cases = list(ElementTree.parse(f"{folder}/report.xml").iter("testcase"))
    skipped = sum(case.find("skipped") is not None for case in cases)
    failures = {
        case.get("name"): (fault.get("message") or "")[:500]
        for case in cases
        for fault in (*case.findall("failure"), *case.findall("error"))
    }
    passed = len(cases) - skipped - len(failures)
    summary = f"{passed} passed, {len(failures)} failed, {skipped} skipped"
    found = {"summary": summary, "tests_passed": passed, "failures": failures, "files": files}
    return found | ({"problem": summary} if code or not passed else {})


def time_update(options: Options, name: str) -> dict[str, Any]:
    benchmark = BENCHMARKS[name]
    work = pkgutil.resolve_name(f"paceline.bench.{benchmark.function}")
    row = work(options, **benchmark.arguments)
    rates = f"{row['ours']:.1f} updates/s, {row['ratio']:.2f}× the textbook's"
    return row | {"summary": f"{rates} ({row['update_path']})"}


def run_part(name: str, options: Options) -> dict[str, Any]:
    if name in BENCHMARKS:
        return time_update(options, name)
    if name.startswith("run-"):
        return pkgutil.resolve_name("gpu_check.whole_run:check")(options, name)
    if name in ("gather", "training", "rendering", "sharing", "simulator"):
        return pkgutil.resolve_name(f"gpu_check.{name}:check")(options)
    return {"machine": describe_machine, "tests": run_tests}[name](options)


if __name__ == "__main__":
    mark_as_started_by_paceline()
    part, result, device_name, tiny = sys.argv[1:]
    outcome = run_part(part, Options(device=device_name, quick=tiny == "1"))
    Path(result).write_text(json.dumps(outcome))
