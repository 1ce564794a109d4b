"""A stored config can name code to import and servers to contact. That needs the user's say.

The say is remembered outside the run, for that directory and those names, so that one's own runs
just work and a copied run cannot vouch for itself.
"""

import hashlib
import json
import logging
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paceline.settings.reading import Flat, flatten
from paceline.settings.resolve import CLASS_KEYS, Layer, UserSettings
from paceline_base.errors import InputError
from paceline_replay.datasets.store import Dataset

log = logging.getLogger(__name__)
IMPORT_KEYS = ("task", *CLASS_KEYS, "agent.text_encoder", "agent.backbone")
ADDRESS_KEYS = ("checkpoint.url", "weights.redis_url", "metrics.host")
# Some environments import what an argument names, as Shimmy's do with `env_id="module:Id"`.
_ARGUMENTS_PREFIX, _IMPORT_PATH = "env.kwargs", re.compile(r"\w:[^\W\d]")


def _outside_names(settings: Flat, keys: tuple[str, ...]) -> dict[str, str]:
    colons = dict.fromkeys(IMPORT_KEYS, 1) | {"task": 2}  # That an import path has.
    values = {k: str(settings[k]) for k in keys if settings.get(k) not in (None, "127.0.0.1")}
    names = {key: value for key, value in values.items() if value.count(":") >= colons.get(key, 0)}
    arguments = (key for key in settings if key.startswith(_ARGUMENTS_PREFIX) and "task" in keys)
    return names | {k: str(settings[k]) for k in arguments if _IMPORT_PATH.search(str(settings[k]))}


def names_of_code(settings: Flat) -> dict[str, str]:
    """Returns those of the settings that would import code from outside Paceline."""
    return _outside_names(settings, IMPORT_KEYS)


def _marker(folder: Path, key: str, value: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    digest = hashlib.sha256(json.dumps([str(folder.resolve()), key, value]).encode())
    return state / "paceline" / "trusted" / digest.hexdigest()


def require_trust(request: UserSettings, folder: Path, keys: tuple[str, ...]) -> None:
    """Refuses names that a file in `folder` supplied, unless the user has allowed them there."""
    for key, value in _outside_names(request.settings, keys).items():
        if (source := request.source_of(key)) and not _marker(folder, key, value).exists():
            action = "use the address in it" if key in ADDRESS_KEYS else f"import and run {value!r}"
            raise InputError(
                f"{source} sets {key}, which would {action}. If you trust it, add --trust "
                "(in Python, trust=True)."
            )


def require_trusted_agent(agent: Mapping[str, Any], file: Path) -> None:
    """Refuses a file of weights whose agent's settings would import code that is not trusted."""
    names = {f"agent.{key}": value for key, value in agent.items()}
    require_trust(UserSettings(Layer(str(file), names)), file.parent, IMPORT_KEYS)


def task_settings(dataset: Dataset, task: str) -> Flat:
    """Returns the settings that a dataset gives for one of its tasks."""
    env = dataset.tasks[task].env if task in dataset.tasks else {}
    return flatten({"task": task, "env": env}, str(dataset.path), is_stored=True)


def require_trusted_task(dataset: Dataset, task: str, is_named_by_user: bool = False) -> None:
    """Refuses a dataset whose task, or its environment's arguments, would import untrusted code."""
    own = Layer(None, {"task": task} if is_named_by_user else {})
    request = UserSettings(Layer(str(dataset.path), task_settings(dataset, task)), own)
    require_trust(request, dataset.path, ("task",))


def remember_trust(settings: Flat, folder: Path) -> None:
    try:
        for key, value in _outside_names(settings, IMPORT_KEYS + ADDRESS_KEYS).items():
            marker = _marker(folder, key, value)
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    except OSError as error:
        log.warning("Opening this run again will need --trust: %s", error)
