"""The base class of every section of the settings, and the numbers that users type in them."""

import inspect
import re
from decimal import Decimal
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

from paceline_base.names import fold_name

_SCALES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}
_NUMBER = re.compile(r"([+-]?(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d{1,3})?) ?([kmg]?)")
_LARGEST_WHOLE = 2**62


def parse_number(text: str) -> int | float:
    """Reads a number such as `1e-4`, `1_000_000`, `100k` or `1.5M`."""
    match = _NUMBER.fullmatch(text.strip().lower())
    if match is None:
        raise ValueError("expected a number such as 256, 1e-4, 100k or 1M")
    value = Decimal(match[1]) * _SCALES[match[2]]
    is_whole = value == value.to_integral_value() and abs(value) < _LARGEST_WHOLE
    return int(value) if is_whole else float(value)


class Section(BaseModel):
    """An immutable group of settings that refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        kinds = [
            get_args(kind)[0] if get_origin(kind) is Annotated else kind
            for kind in (annotation, *get_args(annotation))
        ]
        is_list = get_origin(annotation) is list
        choices = [c for kind in kinds if get_origin(kind) is Literal for c in get_args(kind)]
        for choice in choices if isinstance(value, str) and not is_list else ():
            if fold_name(choice) == fold_name(value):
                return choice
        if int in kinds or float in kinds:
            if isinstance(value, bool):
                raise ValueError("expected a number")
            if isinstance(value, int) and abs(value) >= _LARGEST_WHOLE:
                raise ValueError("the number is too large")
            return parse_number(value) if isinstance(value, str) else value
        if is_list and isinstance(value, str | int):  # As in `a,b`.
            return [item.strip() for item in str(value).split(",")]
        return value


class MethodConfig(Section):
    """The settings of an agent or an objective. `name` says which one."""

    name: str = "none"

    @classmethod
    def _is_built_in(cls) -> bool:
        return cls.__module__.startswith(("paceline_learner.", "paceline_base."))

    @classmethod
    def _ancestors(cls) -> list[type["MethodConfig"]]:
        return [kind for kind in cls.__mro__ if issubclass(kind, MethodConfig)]

    @classmethod
    def families(cls) -> list[str]:
        """Names the built-in settings that these extend, as presets do: `taco`, `comparison`."""
        built_in = [kind for kind in cls._ancestors() if kind._is_built_in()]
        return [fold_name(kind.__name__.removesuffix("Config")) for kind in built_in]

    @classmethod
    def keys_with_user_defaults(cls) -> set[str]:
        """Returns the keys that a user's class declares, which no preset overrides."""
        users = [kind for kind in cls._ancestors() if not kind._is_built_in()]
        return {key for kind in users for key in inspect.get_annotations(kind)}
