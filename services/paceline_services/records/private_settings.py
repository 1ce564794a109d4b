"""Keeps local paths and secrets out of files of weights, which are made to be shared.

Such a file lists the keys that it leaves out. The run's own config.yaml still has their values.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from paceline_base.errors import InputError
from paceline_base.names import SECRET_NAME
from paceline_learner.encoders.config import TRANSFORMERS_PREFIX

_CLASS_PATH = re.compile(r"[\w.]+:\w+")
_PATH_OR_URL = re.compile(r"(^|[\s=,;:])(~|\.{0,2})/|\\")
_RANDOM_WORD = re.compile(r"(?=[a-z]*\d)[a-z\d]{24,}", re.IGNORECASE)


def _is_private(name: str, value: Any) -> bool:
    if isinstance(value, Mapping):
        return any(_is_private(str(key), part) for key, part in value.items())
    if isinstance(value, list):
        return any(_is_private(name, part) for part in value)
    if SECRET_NAME.search(name) and not isinstance(value, bool | None):
        return True
    if not isinstance(value, str):
        return False
    text = value.removeprefix(TRANSFORMERS_PREFIX)
    is_relative_path = "/" in text and os.path.exists(text)  # Else it is a name on a model hub.
    return is_relative_path or bool(_PATH_OR_URL.search(text) or _RANDOM_WORD.search(text))


def without_private(section: str, settings: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Returns a section's settings that may be shared, and the dotted keys of the others."""
    kept, withheld = {}, []
    for name, value in settings.items():
        is_class = section == "agent" and _CLASS_PATH.fullmatch(str(value))
        if name.endswith("kwargs") and isinstance(value, Mapping) and section in ("agent", "env"):
            kept[name], keys = without_private(f"{section}.{name}", value)
            withheld += keys
        elif _is_private(name, value) and not is_class:
            withheld.append(f"{section}.{name}")
        else:
            kept[name] = value
    return kept, withheld


def restore_agent(agent: dict[str, Any], withheld: list[str], file: Path) -> None:
    """Fills in the agent's settings that a file leaves out, from the config.yaml beside it."""
    for key in (key for key in withheld if key.startswith("agent.")):
        _, name, *argument = key.split(".", 2)
        try:
            value = yaml.safe_load(file.with_name("config.yaml").read_bytes())["agent"][name]
            agent[name] = agent[name] | {argument[0]: value[argument[0]]} if argument else value
        except (OSError, yaml.YAMLError, LookupError, TypeError):
            raise InputError(
                f"{file} leaves out {key}, which was a local path or may be a secret. Put its "
                "run's config.yaml beside it, or one of your own that sets this key."
            ) from None
