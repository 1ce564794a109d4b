"""The base of every config section. It lives in the lowest package so that all can share it."""

import difflib
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_NUMBER = re.compile(r"([+-]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?) ?([kmg]?)")
_LARGEST_WHOLE = 2**62
_TYPO_SIMILARITY = 0.75


class InputError(ValueError):
    """The user asked for something that cannot be done. The message names the cause and the fix."""


def parse_number(text: str) -> int | float:
    """Read `1e-4`, `1_000_000`, `100k` or `1.5M`."""
    match = _NUMBER.fullmatch(text.strip().lower())
    if match is None:
        raise ValueError("expected a number such as 256, 1e-4, 100k or 1M")
    value = Decimal(match[1]) * _SCALES[match[2]]
    is_whole = value == value.to_integral_value() and abs(value) < _LARGEST_WHOLE
    return int(value) if is_whole else float(value)


def fold_name(name: str) -> str:
    """The form in which names are compared: letter case, `-` and `_` do not matter."""
    return re.sub(r"[-_\s]", "", name).lower()


def did_you_mean(word: str, spellings: Mapping[str, str]) -> str:
    """A sentence to append, if `word` is close to one of the spellings, each of which maps to the
    name that it stands for. Otherwise nothing: a far guess misleads."""
    folded = {fold_name(spelling): name for spelling, name in spellings.items()}
    close = difflib.get_close_matches(fold_name(word[:100]), folded, 1, _TYPO_SIMILARITY)
    return f" Did you mean {folded[close[0]]}?" if close else ""


def refuse_file_path(text: str, placeholder: str, prefix: str = "") -> None:
    """For `module:Name`, where people also write `folder/module.py:Name`."""
    source, _, name = text.partition(":")
    if source.endswith(".py") or (name and "/" in source):
        path = PurePath(source)
        folder = f", and run from {path.parent} or add it to PYTHONPATH" if path.parent.name else ""
        raise InputError(
            f"{prefix}{text} names a file, where Paceline needs a module. "
            f"Write {prefix}{path.stem}:{name or placeholder}{folder}."
        )


def slug(text: str) -> str:
    """Safe as one part of a path or a URL."""
    return re.sub(r"\W+", "-", text)


class Section(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        kinds = (annotation, *get_args(annotation))
        if int in kinds or float in kinds:
            if isinstance(value, bool):
                raise ValueError("expected a number")
            if isinstance(value, int) and abs(value) >= _LARGEST_WHOLE:
                raise ValueError("the number is too large")
            return parse_number(value) if isinstance(value, str) else value
        if isinstance(value, str):
            choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
            return {fold_name(choice): choice for choice in choices}.get(fold_name(value), value)
        return value
