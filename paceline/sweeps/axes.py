"""Which lists in a sweep give a job for each of their values, and those jobs' options."""

import logging
import math
import re
from itertools import product
from typing import Any

from paceline.settings.arguments import is_keyword_argument
from paceline.settings.reading import Flat
from paceline.settings.resolve import FIXED_SECTIONS
from paceline_actors.distractor_names import canonical_distractors
from paceline_base.errors import InputError
from paceline_learner.agents.registry import AGENTS
from paceline_learner.objectives.registry import OBJECTIVES

log = logging.getLogger(__name__)
_MOST_COMBINATIONS = 1000
_DISTRACTORS_KEY = "env.distractors"


def _takes_a_list(key: str, options: Flat) -> bool:
    section, _, name = key.rpartition(".")
    classes = [FIXED_SECTIONS.get(section)]
    if (owner := section.partition(".")[0]) in ("agent", "aux"):
        registry, named = AGENTS if owner == "agent" else OBJECTIVES, options.get(f"{owner}.name")
        paths = re.findall(r"[\w.]+:\w+", str(named))  # No built-in method takes a list.
        classes = [registry.config_class(path) for path in paths]
    fields = [kind.model_fields[name] for kind in classes if kind and name in kind.model_fields]
    return key in ("data", _DISTRACTORS_KEY) or any(
        re.search(r"list|tuple|Sequence", str(f.annotation)) for f in fields
    )


def _is_axis(key: str, value: Any, options: Flat) -> bool:
    """Returns whether a setting's value is a list that gives a job for each of its items."""
    if not isinstance(value, list) or is_keyword_argument(key):
        return False
    return not _takes_a_list(key, options) or any(isinstance(item, list) for item in value)


def combinations(options: Flat) -> list[tuple[str, Flat]]:
    """Returns the options for each choice among the listed values, with a name that can be a
    folder's."""
    axes = {key: values for key, values in options.items() if _is_axis(key, values, options)}
    if _DISTRACTORS_KEY in axes:  # So that one value cannot run twice, under two names.
        axes[_DISTRACTORS_KEY] = [*map(_one_spelling, axes[_DISTRACTORS_KEY])]
    if not 0 < math.prod(map(len, axes.values())) <= _MOST_COMBINATIONS:
        raise InputError(
            f"the lists of {', '.join(axes)} must give from 1 to {_MOST_COMBINATIONS} combinations."
        )
    found = []
    for values in product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        words = [f"{key.removesuffix('.name')}-{value}" for key, value in chosen.items()]
        name = "+".join(re.sub(r"[^\w.-]+", "_", word).strip("_") for word in words)
        found.append((name, options | chosen))
    return found


def warn_of_joined_distractors(options: Flat, where: str) -> None:
    """Warns of a plain list of distractors, since most lists give a job for each value."""
    given = options.get(_DISTRACTORS_KEY)
    if isinstance(given, list) and len(given) > 1 and not _is_axis(_DISTRACTORS_KEY, given, {}):
        log.warning(
            "%s: %s: [%s] is one value, with all of them at once. Write %s to say so, or [%s] for "
            "a job of each.",
            *(where, _DISTRACTORS_KEY, ", ".join(map(str, given)), _one_spelling(given)),
            ", ".join(f"[{kind}]" for kind in given),
        )


def _one_spelling(distractors: Any) -> str:
    try:
        return canonical_distractors(distractors)
    except ValueError as error:
        raise InputError(f"{_DISTRACTORS_KEY}={distractors} is not valid: {error}.") from None
