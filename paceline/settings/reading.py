"""Reads config files and `key=value` arguments into flat dictionaries with dotted keys.

The tree is built from YAML's events, which lets limits apply before the work is done, and keeps out
tags, aliases and YAML 1.1's surprises (`no`, `010`, `1e-4` as text).
"""

import codecs
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from paceline.settings.migration import migrated
from paceline_base.errors import InputError

MAX_FILE_BYTES = 64 * 1024
MAX_DEPTH = 8
Flat = dict[str, Any]

_WHOLE = re.compile(r"[+-]?\d{1,18}")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
KWARGS_KEYS = ("env.kwargs", "agent.encoder_kwargs")  # Their contents go to a user's code as is.


def _scalar(event: yaml.ScalarEvent) -> Any:
    text = event.value
    if event.style:  # Quoted.
        return text
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _WHOLE.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text


def _build(event: Any, events: Iterator[Any], where: str, path: tuple[str, ...]) -> Any:
    place = f"{where}, line {event.start_mark.line + 1}"
    if len(path) > MAX_DEPTH:
        raise InputError(f"{place}: nested more than {MAX_DEPTH} deep, which is the limit.")
    if isinstance(event, yaml.AliasEvent) or event.tag:
        raise InputError(f"{place}: YAML aliases and tags are not accepted. Write the value out.")
    if isinstance(event, yaml.ScalarEvent):
        return _scalar(event)
    if isinstance(event, yaml.SequenceStartEvent):
        items = []
        while not isinstance(item := next(events), yaml.SequenceEndEvent):
            items.append(_build(item, events, where, (*path, "item")))
        return items
    mapping = {}
    while not isinstance(key := next(events), yaml.MappingEndEvent):
        place = f"{where}, line {key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarEvent):
            raise InputError(f"{place}: a key must be a plain name.")
        if key.value in mapping:
            name = ".".join([*path, key.value])
            raise InputError(f"{place}: duplicate key {name}. Keep one of the two.")
        mapping[key.value] = _build(next(events), events, where, (*path, key.value))
    return mapping


def parse_yaml(text: str, where: str) -> Any:
    try:
        events = yaml.parse(text, yaml.BaseLoader)
        documents = [
            _build(next(events), events, where, ())
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        line = [*text.split("\n"), ""][number]
        problem = "a tab, which YAML does not allow. Use spaces" if "\t" in line else error.problem
        raise InputError(
            f"{where}, line {number + 1} ({line.strip()[:60]!r}): {problem}."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not text that YAML allows: {error}") from None
    documents = [document for document in documents if document is not None]
    if len(documents) > 1:
        raise InputError(f"{where} holds {len(documents)} YAML documents. Keep one.")
    return documents[0] if documents else None


def is_keyword_argument(key: str) -> bool:
    return key.startswith(tuple(f"{kwargs}." for kwargs in KWARGS_KEYS))


def _canonical_key(key: str) -> str:
    folded = key.strip().lower().replace("-", "_")
    kwargs = next((kwargs for kwargs in KWARGS_KEYS if folded.startswith(kwargs)), None)
    return kwargs + key.strip()[len(kwargs) :] if kwargs else folded


def flatten(tree: Mapping[str, Any], where: str, prefix: str = "") -> Flat:
    flat: Flat = {}
    for name, value in tree.items():
        key = _canonical_key(f"{prefix}{name}")
        if isinstance(value, Mapping) and not is_keyword_argument(key):
            entries = flatten(value, where, f"{key}.")
        else:
            entries = {f"{key}.name" if key in ("agent", "aux") and value else key: value}
        if twice := flat.keys() & entries.keys():
            raise InputError(f"{where}: duplicate key {min(twice)}. Keep one of the two.")
        flat |= entries
    return flat


def parse_tree(text: str, where: str) -> dict[str, Any]:
    tree = parse_yaml(text.replace("\r\n", "\n").replace("\xa0", " "), where)
    if not isinstance(tree, dict | None):
        raise InputError(f"{where} should hold `key: value` lines, with a space after each colon.")
    return tree or {}


def parse_config(text: str, where: str) -> Flat:
    """Returns the settings in a file's text, migrated if they are of an earlier format."""
    return migrated(flatten(parse_tree(text, where), where))


def read_config(path: Path) -> Flat:
    return parse_config(read_text(path), str(path))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES // 1024} KiB, which is the limit.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Settings are ASCII: another encoding's letters can only be in comments, or fail as values.
    return data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")


def parse_overrides(arguments: list[str]) -> Flat:
    flat: Flat = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals or not key:
            raise InputError(f"Expected section.key=value, such as eval.episodes=5: {argument!r}")
        is_structured = value.startswith(("[", "{", '"', "'")) or re.fullmatch(r"[\w.+~-]*", value)
        flat |= flatten({key: parse_yaml(value, key) if is_structured else value}, key)
    return flat
