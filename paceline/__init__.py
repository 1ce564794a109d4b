"""Paceline: distributed reinforcement learning from pixels. See `docs/python.md`."""

import pkgutil
from typing import TYPE_CHECKING, Any

from paceline import packages

if TYPE_CHECKING:
    from learner.objectives.base import Objective
    from learner.objectives.config import ObjectiveConfig
    from paceline.datasets import collect_data, data_info, export_data, import_data
    from paceline.driving import Run
    from paceline.from_data import imitate, offline, pretrain
    from paceline.playing import Policy, evaluate, load_policy, make_env
    from paceline.probing import probe
    from paceline.reports.report import report
    from paceline.resuming import resume
    from paceline.scaling import scale
    from paceline.studies.study import study
    from paceline.sweeps.sweep import sweep
    from paceline.training import train
    from replay.batch import NEARBY, Window
    from replay.settings import InputError
    from services.errors import RunFailedError, RunInterrupted

# Loaded on first use, so that importing Paceline is quick and claims no module name.
_HOMES = {
    "InputError": "replay.settings",
    "NEARBY": "replay.batch",
    "Objective": "learner.objectives.base",
    "ObjectiveConfig": "learner.objectives.config",
    "Policy": "paceline.playing",
    "Run": "paceline.driving",
    "RunFailedError": "services.errors",
    "RunInterrupted": "services.errors",
    "Window": "replay.batch",
    "collect_data": "paceline.datasets",
    "data_info": "paceline.datasets",
    "evaluate": "paceline.playing",
    "export_data": "paceline.datasets",
    "imitate": "paceline.from_data",
    "import_data": "paceline.datasets",
    "load_policy": "paceline.playing",
    "make_env": "paceline.playing",
    "offline": "paceline.from_data",
    "pretrain": "paceline.from_data",
    "probe": "paceline.probing",
    "report": "paceline.reports.report",
    "resume": "paceline.resuming",
    "scale": "paceline.scaling",
    "study": "paceline.studies.study",
    "sweep": "paceline.sweeps.sweep",
    "train": "paceline.training",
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
