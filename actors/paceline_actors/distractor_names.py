"""The value of `env.distractors`, however it is typed."""

import re
from typing import Any

from paceline_base.names import fold_name

DISTRACTORS = ("colours", "camera", "background")
NO_DISTRACTORS = "none"
_SPELLINGS = {
    **dict.fromkeys(("colours", "colour", "colors", "color"), "colours"),
    **dict.fromkeys(("camera", "cameras"), "camera"),
    **dict.fromkeys(("background", "backgrounds"), "background"),
    **dict.fromkeys(("none", "false"), NO_DISTRACTORS),
}


def canonical_distractors(given: Any) -> str:
    """Returns `none`, or the named distractors in one order and spelling, as in `colours+camera`.

    `given` is a name, a list of names, or names joined by commas, spaces or `+`.
    """
    items = given if isinstance(given, list | tuple | set | frozenset) else [given]
    words = [word for item in items for word in re.findall(r"[^\s,+]+", str(item))]
    kinds = {_SPELLINGS.get(fold_name(word)) for word in words}
    if None in kinds:
        raise ValueError(f"expected {NO_DISTRACTORS}, {', '.join(DISTRACTORS)}, or a list of them")
    if NO_DISTRACTORS in kinds and len(kinds) > 1:
        raise ValueError(
            "a list applies all of its distractors at once, so it cannot hold none. For a job of "
            "each in a sweep, write a list of lists, as in [[none], [colours]]"
        )
    return "+".join(kind for kind in DISTRACTORS if kind in kinds) or NO_DISTRACTORS
