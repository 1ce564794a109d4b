"""Paceline: distributed reinforcement learning from pixels. See `docs/python.md`."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paceline.data.collecting import collect_data as collect_data
    from paceline.data.exporting import export_data as export_data
    from paceline.data.importing import import_data as import_data
    from paceline.data.writing import data_info as data_info
    from paceline.diagnosis.diagnosing import diagnose as diagnose
    from paceline.foreign_weights.importing import import_weights as import_weights
    from paceline.probes.probing import probe as probe
    from paceline.reports.report import report as report
    from paceline.runs.resuming import resume as resume
    from paceline.runs.run import Run as Run
    from paceline.runs.scaling import scale as scale
    from paceline.runs.training import train as train
    from paceline.runs.training_on_data import imitate as imitate
    from paceline.runs.training_on_data import offline as offline
    from paceline.runs.training_on_data import pretrain as pretrain
    from paceline.standalone.buffer import Replay as Replay
    from paceline.studies.predicting import predict as predict
    from paceline.studies.study import study as study
    from paceline.sweeps.sweep import sweep as sweep
    from paceline.trained.environment import make_env as make_env
    from paceline.trained.evaluating import evaluate as evaluate
    from paceline.trained.exporting import export as export
    from paceline.trained.loading import load_policy as load_policy
    from paceline_base.errors import InputError as InputError
    from paceline_base.errors import RunFailedError as RunFailedError
    from paceline_base.errors import RunInterrupted as RunInterrupted
    from paceline_learner.agents.base import Agent as Agent
    from paceline_learner.agents.base import AgentStep as AgentStep
    from paceline_learner.agents.imitation.traces.trackers import PointTracker as PointTracker
    from paceline_learner.config import AgentConfig as AgentConfig
    from paceline_learner.device_batch import DeviceBatch as DeviceBatch
    from paceline_learner.device_batch import SequenceBatch as SequenceBatch
    from paceline_learner.objectives.base import Objective as Objective
    from paceline_learner.objectives.config import ObjectiveConfig as ObjectiveConfig
    from paceline_learner.optimize import minimise as minimise
    from paceline_learner.policy import Mode as Mode
    from paceline_learner.policy import Policy as Policy
    from paceline_replay.batch import NEARBY as NEARBY
    from paceline_replay.batch import Window as Window
    from paceline_replay.columns import Column as Column
    from paceline_replay.columns import Statistic as Statistic
    from paceline_services.distributed.starting.runtime import local_ray as local_ray
    from paceline_services.records.callbacks import Callback as Callback

# Loaded on first use, so that importing Paceline is quick.
_HOMES = {
    "Agent": "paceline_learner.agents.base",
    "AgentConfig": "paceline_learner.config",
    "AgentStep": "paceline_learner.agents.base",
    "Callback": "paceline_services.records.callbacks",
    "Column": "paceline_replay.columns",
    "DeviceBatch": "paceline_learner.device_batch",
    "InputError": "paceline_base.errors",
    "Mode": "paceline_learner.policy",
    "NEARBY": "paceline_replay.batch",
    "Objective": "paceline_learner.objectives.base",
    "ObjectiveConfig": "paceline_learner.objectives.config",
    "PointTracker": "paceline_learner.agents.imitation.traces.trackers",
    "Policy": "paceline_learner.policy",
    "Replay": "paceline.standalone.buffer",
    "Run": "paceline.runs.run",
    "RunFailedError": "paceline_base.errors",
    "RunInterrupted": "paceline_base.errors",
    "SequenceBatch": "paceline_learner.device_batch",
    "Statistic": "paceline_replay.columns",
    "Window": "paceline_replay.batch",
    "collect_data": "paceline.data.collecting",
    "data_info": "paceline.data.writing",
    "diagnose": "paceline.diagnosis.diagnosing",
    "evaluate": "paceline.trained.evaluating",
    "export": "paceline.trained.exporting",
    "export_data": "paceline.data.exporting",
    "imitate": "paceline.runs.training_on_data",
    "import_data": "paceline.data.importing",
    "import_weights": "paceline.foreign_weights.importing",
    "load_policy": "paceline.trained.loading",
    "local_ray": "paceline_services.distributed.starting.runtime",
    "make_env": "paceline.trained.environment",
    "minimise": "paceline_learner.optimize",
    "offline": "paceline.runs.training_on_data",
    "predict": "paceline.studies.predicting",
    "pretrain": "paceline.runs.training_on_data",
    "probe": "paceline.probes.probing",
    "report": "paceline.reports.report",
    "resume": "paceline.runs.resuming",
    "scale": "paceline.runs.scaling",
    "study": "paceline.studies.study",
    "sweep": "paceline.sweeps.sweep",
    "train": "paceline.runs.training",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paceline' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
