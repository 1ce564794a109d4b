"""Reads config files and `key=value` arguments into flat dictionaries with dotted keys."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from paceline.settings.arguments import KWARGS_KEYS, is_keyword_argument, overlaid, typed_argument
from paceline.settings.migration import migrated
from paceline_base.errors import InputError

MAX_FILE_BYTES = 64 * 1024
MAX_DEPTH = 8
Flat = dict[str, Any]

_WHOLE = re.compile(r"[+-]?\d{1,18}")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}


def _scalar(text: str) -> Any:
    """Types a plain value. YAML 1.1 would read `010` as 8, `1e-4` as text and `off` as false."""
    if _WHOLE.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else _WORDS.get(text.lower(), text)


class _Loader(yaml.BaseLoader):
    """Types unquoted values, and refuses what YAML allows but settings do not."""

    def __init__(self, text: str, where: str, key: str) -> None:
        super().__init__(text)
        self._where, self._path, self._format = where, [key], None

    def _refusal(self, place: Any, problem: object) -> InputError:
        return InputError(f"{self._where}, line {place.start_mark.line + 1}: {problem}.")

    def compose_node(self, parent: Any, index: Any) -> Any:
        event, is_key = self.peek_event(), isinstance(parent, yaml.MappingNode) and index is None
        if len(self._path) > MAX_DEPTH + 1:
            raise self._refusal(event, f"nested more than {MAX_DEPTH} deep, which is the limit")
        if isinstance(event, yaml.AliasEvent) or event.tag:
            raise self._refusal(
                event, "YAML aliases and tags are not accepted. Write the value out"
            )
        if is_key and not isinstance(event, yaml.ScalarEvent):
            raise self._refusal(event, "a key must be a plain name")
        self._path.append(event.value if is_key else getattr(index, "value", ""))
        name, node = ".".join(filter(None, self._path)), super().compose_node(parent, index)
        self._path.pop()
        if is_key and any(key.value == event.value for key, _ in parent.value):
            raise self._refusal(event, f"duplicate key {name}. Keep one of the two")
        if isinstance(node, yaml.ScalarNode) and not node.style:
            node.value = self._typed(node, name, is_key)
        return node

    def _typed(self, node: yaml.ScalarNode, name: str, is_key: bool) -> Any:
        value, folded = _scalar(node.value), f".{name}".lower().replace("-", "_")
        is_argument = any(f".{kwargs}." in folded for kwargs in KWARGS_KEYS)
        if is_key and is_argument and type(value) in (int, float):
            raise self._refusal(node, f"the key of {name} would arrive as text. Put it in quotes")
        if name == "format":
            self._format = value
        is_stored_text = value == "None" and self._format in (1, 2)  # Those wrote it unquoted.
        if is_argument and isinstance(value, str) and not (is_key or is_stored_text):
            try:
                return typed_argument(value)
            except ValueError as error:
                raise self._refusal(node, f"in {name}, {error}") from None
        return node.value if is_key else value


def parse_yaml(text: str, where: str, key: str = "") -> Any:
    """Parses a file's text, or with `key`, the value of that one setting."""
    try:
        loaded = yaml.load_all(text, partial(_Loader, where=where, key=key))  # type: ignore[arg-type]
        documents = [document for document in loaded if document is not None]
    except yaml.MarkedYAMLError as error:
        number = error.problem_mark.line if error.problem_mark else 0
        line = [*text.split("\n"), ""][number]
        problem = "a tab, which YAML does not allow. Use spaces" if "\t" in line else error.problem
        raise InputError(
            f"{where}, line {number + 1} ({line.strip()[:60]!r}): {problem}."
        ) from None
    except yaml.YAMLError as error:
        raise InputError(f"{where} is not text that YAML allows: {error}") from None
    if len(documents) > 1:
        raise InputError(f"{where} holds {len(documents)} YAML documents. Keep one.")
    return documents[0] if documents else None


def _canonical_key(key: str) -> str:
    folded = key.strip().lower().replace("-", "_")
    kwargs = next((kwargs for kwargs in KWARGS_KEYS if folded.startswith(kwargs)), None)
    return kwargs + key.strip()[len(kwargs) :] if kwargs else folded


def flatten(tree: Mapping[str, Any], where: str, prefix: str = "", is_stored: bool = False) -> Flat:
    """Returns a tree with dotted keys. In stored settings, a dot in an argument's name stays."""
    flat: Flat = {}
    is_stored = is_stored or (not prefix and "format" in tree)
    for name, value in tree.items():
        is_literal = is_stored and prefix.removesuffix(".") in KWARGS_KEYS
        key = _canonical_key(prefix + str(name).replace(".", "\\." if is_literal else "."))
        if isinstance(value, Mapping) and not is_keyword_argument(key):
            entries = flatten(value, where, f"{key}.", is_stored)
        else:
            entries = {f"{key}.name" if key in ("agent", "aux") and value else key: value}
        if twice := flat.keys() & entries.keys():
            raise InputError(f"{where}: duplicate key {min(twice)}. Keep one of the two.")
        flat |= entries
    return flat


def parse_tree(text: str, where: str) -> dict[str, Any]:
    tree = parse_yaml(text.replace("\xa0", " "), where)  # Text from a web page has such spaces.
    if not isinstance(tree, dict | None):
        raise InputError(f"{where} should hold `key: value` lines, with a space after each colon.")
    return tree or {}


def parse_config(text: str, where: str) -> Flat:
    """Returns the settings in a file's text, migrated if they are of an earlier format."""
    return migrated(flatten(parse_tree(text, where), where))


def read_config(path: Path) -> Flat:
    return parse_config(read_text(path), str(path))


def read_text(path: Path) -> str:
    """Returns a YAML file's text, which is in UTF-8, or in UTF-16 after a byte-order mark."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than {MAX_FILE_BYTES // 1024} KiB, which is the limit.")
    try:
        return yaml.reader.Reader(data).buffer.removesuffix("\0")
    except yaml.reader.ReaderError as error:
        raise InputError(
            f"{path} is not text in UTF-8: it has the code {error.character:#x} at position "
            f"{error.position}. Save it as UTF-8."
        ) from None


def parse_overrides(arguments: list[str]) -> Flat:
    flat: Flat = {}
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if not equals or not key:
            raise InputError(f"Expected section.key=value, such as eval.episodes=5: {argument!r}")
        is_structured = value.startswith(("[", "{", '"', "'")) or re.fullmatch(r"[\w.+~-]*", value)
        parsed = parse_yaml(value, key, key) if is_structured else value
        flat = overlaid(flat, flatten({key: parsed}, key))
    return flat
