"""Runs each part in a process of its own, within one deadline, and writes one JSON file.

It imports the standard library alone, so that it can report on a machine that lacks the rest.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpu_check.bundle import unpack

REPORT_FORMAT = 1
_ROOT = Path(__file__).resolve().parents[2]
# The parts import Paceline from the checkout, which need not be installed.
_SOURCE_FOLDERS = [_ROOT, *(package.parent for package in sorted(_ROOT.glob("*/paceline_*/")))]
_SOURCE_FOLDERS += [_ROOT / "scripts", _ROOT / "examples"]
_SHOWN_OUTPUT_CHARACTERS = 4000
# In the order of their worth, each with the most seconds that it may take.
PARTS = {
    "machine": 40,
    "run-dmc": 230,
    "run-atari": 190,
    "simulator": 200,
    "gather": 40,
    "training": 120,
    "update-drqv2": 90,
    "sharing": 400,
    "rendering": 180,
    "tests": 200,
    "update-rainbow": 90,
    "update-taco": 90,
    "update-simtpr": 120,
    "update-taco-fused": 90,
    "update-mrq": 120,
    "update-btr": 120,
    "update-r2d2": 90,
    "update-sac": 120,
    "update-mrq-states": 90,
    "update-sac-states": 90,
}
_DEADLINE_SECONDS = 465  # From the start, unpacking included.


def _run_part(
    name: str, arguments: list[str], seconds: float, folder: Path, variables: dict[str, str]
) -> dict[str, Any]:
    result, output = folder / f"{name}.json", folder / f"{name}.log"
    path = os.pathsep.join([*map(str, _SOURCE_FOLDERS), variables.get("PYTHONPATH", "")])
    command = [sys.executable, "-P", "-m", f"{__package__}.parts", name, str(result), *arguments]
    started, problem = time.monotonic(), None
    with output.open("wb") as file:
        child = subprocess.Popen(
            command,
            env=variables | {"PYTHONPATH": path.rstrip(os.pathsep)},
            stdout=file,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            if code := child.wait(seconds):
                problem = f"it ended with code {code}"
        except subprocess.TimeoutExpired:
            problem = f"it was stopped after {seconds:.0f} s"
        finally:
            with suppress(ProcessLookupError):  # With any workers of the compiler or of pytest.
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
    found = json.loads(result.read_text()) if result.exists() else {}
    problem = problem or found.pop("problem", None)
    record = {"passed": problem is None, "seconds": round(time.monotonic() - started, 1), **found}
    if problem:
        text = output.read_text(errors="replace")[-_SHOWN_OUTPUT_CHARACTERS:]
        record |= {"problem": problem, "output": text}
    return record


def main() -> int:
    parser = argparse.ArgumentParser("make gpu-check", description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--device", default="cuda", choices=["cuda", "cpu"])
    parser.add_argument("--tiny", action="store_true", help="only show that each part runs")
    parser.add_argument("--wheels", type=Path, help="the folder that `make gpu-wheels` filled")
    parser.add_argument("--out", type=Path, default=Path("gpu-check.json"))
    parser.add_argument("--seconds", type=float, help="for all parts, with no limit on each")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"unknown part {unknown[0]!r}. There are {', '.join(PARTS)}.")
    deadline = time.monotonic() + (options.seconds or _DEADLINE_SECONDS)
    parts: dict[str, Any] = {}
    left_out: list[str] = []

    def write_report() -> bool:
        passed = bool(parts) and all(part["passed"] for part in parts.values())
        report = {"format": REPORT_FORMAT, "device": options.device, "tiny": options.tiny}
        report |= {"passed": passed, "parts": parts, "left_out": left_out}
        options.out.write_text(json.dumps(report, indent=1))
        return passed

    options.out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        variables = unpack(options.wheels, Path(folder)) if options.wheels else dict(os.environ)
        for name in dict.fromkeys(["machine", *(options.parts or PARTS)]):
            left = deadline - time.monotonic()
            if (seconds := left if options.seconds else PARTS[name]) <= 0 or seconds > left:
                left_out.append(name)
                continue
            arguments = [options.device, str(int(options.tiny))]
            parts[name] = _run_part(name, arguments, seconds, Path(folder), variables)
            print(f"{name:<18} {parts[name].get('problem') or parts[name]['summary']}", flush=True)
            write_report()
    passed = write_report()
    print(f"{'Passed' if passed else 'FAILED'}. The figures and any errors are in {options.out}.")
    if left_out:
        print(f"No time was left for {' '.join(left_out)}. Name them, with another --out.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
