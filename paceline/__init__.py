"""Paceline: distributed reinforcement learning from pixels. See `docs/python.md`."""

import pkgutil
from typing import TYPE_CHECKING, Any

from paceline import packages

if TYPE_CHECKING:
    from learner.objectives.base import Objective
    from learner.objectives.config import ObjectiveConfig
    from paceline.datasets import collect_data, data_info, export_data, import_data
    from paceline.probes.probing import probe
    from paceline.reports.report import report
    from paceline.runs.launching import Run
    from paceline.runs.resuming import resume
    from paceline.runs.scaling import scale
    from paceline.runs.training import train
    from paceline.runs.training_on_data import imitate, offline, pretrain
    from paceline.studies.study import study
    from paceline.sweeps.sweep import sweep
    from paceline.trained.evaluating import Policy, evaluate, load_policy, make_env
    from paceline_base.errors import InputError, RunFailedError, RunInterrupted
    from replay.batch import NEARBY, Window

# Loaded on first use, so that importing Paceline is quick and claims no module name.
_HOMES = {
    "InputError": "paceline_base.errors",
    "NEARBY": "replay.batch",
    "Objective": "learner.objectives.base",
    "ObjectiveConfig": "learner.objectives.config",
    "Policy": "paceline.trained.evaluating",
    "Run": "paceline.runs.launching",
    "RunFailedError": "paceline_base.errors",
    "RunInterrupted": "paceline_base.errors",
    "Window": "replay.batch",
    "collect_data": "paceline.datasets",
    "data_info": "paceline.datasets",
    "evaluate": "paceline.trained.evaluating",
    "export_data": "paceline.datasets",
    "imitate": "paceline.runs.training_on_data",
    "import_data": "paceline.datasets",
    "load_policy": "paceline.trained.evaluating",
    "make_env": "paceline.trained.evaluating",
    "offline": "paceline.runs.training_on_data",
    "pretrain": "paceline.runs.training_on_data",
    "probe": "paceline.probes.probing",
    "report": "paceline.reports.report",
    "resume": "paceline.runs.resuming",
    "scale": "paceline.runs.scaling",
    "study": "paceline.studies.study",
    "sweep": "paceline.sweeps.sweep",
    "train": "paceline.runs.training",
}
__all__ = [
    "NEARBY",
    "InputError",
    "Objective",
    "ObjectiveConfig",
    "Policy",
    "Run",
    "RunFailedError",
    "RunInterrupted",
    "Window",
    "collect_data",
    "data_info",
    "evaluate",
    "export_data",
    "imitate",
    "import_data",
    "load_policy",
    "make_env",
    "offline",
    "pretrain",
    "probe",
    "report",
    "resume",
    "scale",
    "study",
    "sweep",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paceline' has no attribute {name!r}")
    packages.claim()
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
