"""Checks that this machine can run Paceline, by trying each suite for real."""

import importlib.util
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.tasks import SUITES, VECTOR_SUITES
from paceline_base.errors import InputError, RunFailedError
from paceline_base.names import counted
from paceline_services.planning.task_facts import probe_in_child
from paceline_services.system import machine

_TRIAL_SECONDS = 300.0
_SUITES = SUITES | VECTOR_SUITES


@dataclass(frozen=True)
class CheckResult:
    name: str
    state: Literal["ok", "absent", "broken"]
    detail: str


def _try_suite(suite: str) -> CheckResult:
    if importlib.util.find_spec(_SUITES[suite].package) is None:
        return CheckResult(
            suite, "absent", f"in Paceline's checkout, run: pip install '.[{suite}]'"
        )
    task = f"{suite}:{_SUITES[suite].trial_task}"
    env = UserSettings(Layer(None, {"task": task, "preset": "smoke"})).env_config()
    try:
        facts = probe_in_child(task, env, _TRIAL_SECONDS)
    except (InputError, RunFailedError) as error:
        return CheckResult(suite, "broken", str(error))
    return CheckResult(
        suite, "ok", f"{task} runs" + (f" on {facts.renderer}" if facts.renderer else "")
    )


def _check_compiler() -> CheckResult:
    if lacking := machine.missing_build_tools():
        advice = f"Run: sudo apt-get install -y {' '.join(lacking)}"
        return CheckResult("compiler", "absent", f"a GPU's updates are slower without it. {advice}")
    return CheckResult("compiler", "ok", "torch.compile has a C compiler and Python's headers")


def examine() -> Iterator[CheckResult]:
    yield CheckResult(
        "versions", "ok", ", ".join(f"{n} {v}" for n, v in machine.versions().items())
    )
    memory = f"{machine.memory_bytes() / 1e9:.1f} GB of memory"
    yield CheckResult("machine", "ok", f"{counted(machine.core_count(), 'core')}, {memory}")
    gpu = machine.gpu_name()
    yield CheckResult("gpu", "ok" if gpu else "absent", gpu or "the default preset is cpu")
    yield _check_compiler()
    redis = shutil.which("redis-server")
    yield CheckResult(
        "redis", "ok" if redis else "absent", redis or "the embedded store is used instead"
    )
    yield from map(_try_suite, _SUITES)
