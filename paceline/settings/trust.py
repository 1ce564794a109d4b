"""A stored config can name code to import and servers to contact. That needs the user's say.

The say is remembered outside the run, for that directory and those names, so that one's own runs
just work and a copied run cannot vouch for itself.
"""

import hashlib
import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from paceline.settings.reading import Flat
from paceline.settings.resolve import CLASS_KEYS, Layer, UserSettings
from paceline_base.errors import InputError
from paceline_replay.datasets.store import Dataset

log = logging.getLogger(__name__)
IMPORT_KEYS = ("task", *CLASS_KEYS, "agent.text_encoder", "agent.backbone")
ADDRESS_KEYS = ("checkpoint.url", "weights.redis_url", "metrics.host")


def _outside_names(settings: Flat, keys: tuple[str, ...]) -> dict[str, str]:
    colons = dict.fromkeys(IMPORT_KEYS, 1) | {"task": 2}  # That an import path has.
    values = {k: str(settings[k]) for k in keys if settings.get(k) not in (None, "127.0.0.1")}
    return {key: value for key, value in values.items() if value.count(":") >= colons.get(key, 0)}


def _marker(folder: Path, key: str, value: str) -> Path:
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    digest = hashlib.sha256(json.dumps([str(folder.resolve()), key, value]).encode())
    return state / "paceline" / "trusted" / digest.hexdigest()


def require_trust(request: UserSettings, folder: Path, keys: tuple[str, ...]) -> None:
    """Refuse names that a file in `folder` supplied, unless the user has allowed them there."""
    for key, value in _outside_names(request.settings, keys).items():
        if (source := request.source_of(key)) and not _marker(folder, key, value).exists():
            action = f"import and run {value!r}" if key in IMPORT_KEYS else "use the address in it"
            raise InputError(
                f"{source} sets {key}, which would {action}. If you trust it, add --trust "
                "(in Python, trust=True)."
            )


def require_trusted_agent(agent: Mapping[str, Any], file: Path) -> None:
    """Refuses a file of weights whose agent's settings would import code that is not trusted."""
    names = {f"agent.{key}": value for key, value in agent.items()}
    require_trust(UserSettings(Layer(str(file), names)), file.parent, IMPORT_KEYS)


def require_trusted_task(dataset: Dataset, task: str) -> None:
    require_trust(UserSettings(Layer(str(dataset.path), {"task": task})), dataset.path, ("task",))


def remember_trust(settings: Flat, folder: Path) -> None:
    try:
        for key, value in _outside_names(settings, IMPORT_KEYS + ADDRESS_KEYS).items():
            marker = _marker(folder, key, value)
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()
    except OSError as error:
        log.warning("Opening this run again will need --trust: %s", error)
