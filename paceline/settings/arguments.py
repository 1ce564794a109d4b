"""The keyword arguments that settings pass on to a user's own environment or encoder."""

import copy
import json
import os
import re
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from paceline_base.errors import InputError
from paceline_base.section import parse_number

KWARGS_KEYS = ("env.kwargs", "agent.encoder_kwargs")
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_WORDS = {
    spelling: value
    for word, value in _SWITCHES.items()
    for spelling in (word, word.title(), word.upper())
} | {".inf": float("inf"), "-.inf": -float("inf"), ".nan": float("nan"), "None": None}
_UNESCAPED_DOT = re.compile(r"(?<!\\)\.")


def is_keyword_argument(key: str) -> bool:
    return key.startswith(tuple(f"{kwargs}." for kwargs in KWARGS_KEYS))


def typed_argument(text: str) -> Any:
    """Returns what an unquoted argument means. It has no declared type that could say so later.

    Raises ValueError for a text such as `3m`, which may be a number or a name.
    """
    if not re.fullmatch(r"[+-]?\d+(_\d+)*(\.\d+)?[kmgKMG]?", text):
        return _WORDS.get(text, text)
    number = parse_number(text)
    if text[-1] in "Kmg":
        raise ValueError(f"{text} may be a number or a name. Write {number}, or '{text}' in quotes")
    return float(number) if "." in text and text[-1].isdigit() else number


def overlaid(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Merges flat settings. A later value for a whole argument replaces earlier parts of it."""
    wholes = tuple(f"{key}." for key in later if is_keyword_argument(key))
    return {key: value for key, value in earlier.items() if not key.startswith(wholes)} | {**later}


def nested_arguments(settings: Mapping[str, Any], kwargs_key: str) -> dict[str, Any]:
    """Returns a copy of the arguments under one of `KWARGS_KEYS`, in which each dot of a key leads
    into a dictionary. A dot after a backslash is part of a name."""
    arguments: dict[str, Any] = {}
    keys = (key for key in settings if key.startswith(f"{kwargs_key}."))
    paths = {key: _UNESCAPED_DOT.split(key.removeprefix(f"{kwargs_key}.")) for key in keys}
    for key in sorted(paths, key=lambda key: len(paths[key])):  # A whole comes before its parts.
        *outer, last = (name.replace("\\.", ".") for name in paths[key])
        holder = arguments
        for name in outer:
            if holder.get(name) is None:
                holder[name] = {}
            if not isinstance(holder := holder[name], dict):
                raise InputError(
                    f"{key} sets a part of {name}, which is {holder!r:.60} and not a dictionary. "
                    "Give the whole value, or drop one of the two."
                )
        holder[last] = copy.deepcopy(settings[key])
    return arguments


def require_storable_arguments(settings: Mapping[str, Any]) -> None:
    """Refuses an argument that a resume or an evaluation would read back as another value."""
    for key in filter(is_keyword_argument, settings):
        value = os.fspath(settings[key]) if isinstance(settings[key], PurePath) else settings[key]
        try:
            stored = json.loads(json.dumps(value, allow_nan=False))
            # An encoder that took a list otherwise than a tuple would fail to load its weights.
            is_kept = key.startswith("agent.") or stored == value
        except (TypeError, ValueError):
            is_kept = False
        if not is_kept:
            raise InputError(
                f"{key} cannot be stored as it is in config.yaml, which holds finite numbers, "
                "text, lists, and dictionaries with text for keys. Give a list for a tuple, or set "
                "the value in a function or a subclass of your own."
            )
