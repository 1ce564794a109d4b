"""What datasets and a pretrained encoder imply for a run's settings."""

import os
from pathlib import Path

from actors.tasks import parse_tasks
from learner.config import DecisionTransformerConfig
from paceline.settings.reading import flatten
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import require_trust
from paceline_base.errors import InputError
from replay.config import DataConfig
from replay.datasets.mixture import Mixture
from replay.datasets.store import Dataset
from services.planning.config import RunConfig
from services.planning.task_facts import TaskFacts, probe_here
from services.records.encoder_file import SavedEncoder, read_encoder

# A policy that was scored under others would see something else than it learned from.
_FIXED_BY_DATA = ("size", "grayscale", "frame_stack", "action_repeat")


def open_encoder(request: UserSettings) -> SavedEncoder | None:
    if not (source := request.settings.get("encoder")):
        return None
    path = Path(source if isinstance(source, os.PathLike) else str(source)).expanduser().absolute()
    encoder = read_encoder(path)
    request.settings["encoder"] = str(path)
    request.implied |= {f"agent.{key}": value for key, value in encoder.architecture.items()}
    return encoder


def open_data(request: UserSettings, trust: bool) -> Mixture | None:
    if request.workflow == "train":
        return None
    config = request.section("data", DataConfig)
    if not config.paths:
        raise InputError(f"`paceline {request.workflow}` needs a dataset. Name its directory.")
    named = config.tasks or ([str(request.task)] if request.settings.get("task") else [])
    datasets = [Dataset(path) for path in config.paths]
    data = Mixture(datasets, parse_tasks(named), config.demos)
    if config.sha256 not in (None, data.sha256):
        raise InputError(
            f"The data in {', '.join(config.paths)} is not what this run was made with. Give "
            "data.paths=[DIR] if it has moved; for a new run on other data, remove data.sha256."
        )
    (name, task), *others = data.tasks.items()
    if request.workflow != "pretrain":
        if others:
            raise InputError(f"The data has {', '.join(data.tasks)}. Choose one with --task.")
        for dataset in datasets if not (named or trust) else ():
            source = UserSettings(Layer(str(dataset.path), {"task": name}))
            require_trust(source, dataset.path, ("task",))
    known = {key: value for key, value in task.env.items() if value is not None}
    request.implied |= flatten({"task": name, "env": known}, str(datasets[0].path))
    request.settings |= {"data.paths": [str(d.path) for d in datasets], "data.sha256": data.sha256}
    return data


def fit_to_data(config: RunConfig, data: Mixture) -> tuple[RunConfig, TaskFacts]:
    if config.workflow == "pretrain":
        return config, TaskFacts(data.spec, 0, None, None)
    recorded = data.tasks[config.task].env
    for key in _FIXED_BY_DATA:
        if getattr(config.env, key) != recorded.get(key):
            raise InputError(
                f"The data was made with env.{key}={recorded.get(key)}. Remove that setting."
            )
    facts = probe_here(config.task, config.env)
    if facts.spec != data.spec:
        raise InputError(
            f"{config.task} is {facts.spec} here, but {data.spec} in the data. "
            "Remove the env settings that change it, or collect the data again."
        )
    if isinstance(agent := config.agent, DecisionTransformerConfig):
        returns = data.learning_returns()
        implied = {"target_return": max(returns), "return_scale": max(map(abs, returns)) or 1.0}
        unset = {key: value for key, value in implied.items() if getattr(agent, key) is None}
        config = config.model_copy(update={"agent": agent.model_copy(update=unset)})
    return config, facts
