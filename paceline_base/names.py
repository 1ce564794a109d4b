"""Names as users type them: comparing them, suggesting the right one, and putting them in text."""

import difflib
import re
from collections.abc import Mapping
from pathlib import PurePath

from paceline_base.errors import InputError

_TYPO_SIMILARITY = 0.75
SECRET_NAME = re.compile(
    r"(password|passwd|secret|token|(api|access|private|licen[cs]e|secret)[_-]?key|credentials?"
    r"|auth|authorization)$",
    re.IGNORECASE,
)


def fold_name(name: str) -> str:
    """Returns the form in which names are compared, where case, `-` and `_` do not matter."""
    return re.sub(r"[-_\s]", "", name).lower()


def did_you_mean(word: str, spellings: Mapping[str, str]) -> str:
    """Returns a sentence that suggests the name whose spelling is close to `word`, if one is."""
    folded = {fold_name(spelling): name for spelling, name in spellings.items()}
    close = difflib.get_close_matches(fold_name(word[:100]), folded, 1, _TYPO_SIMILARITY)
    return f" Did you mean {folded[close[0]]}?" if close else ""


def refuse_file_path(text: str, placeholder: str, prefix: str = "") -> None:
    """Refuses `folder/module.py:Name`, which people also write where `module:Name` is needed."""
    source, _, name = text.partition(":")
    if source.endswith(".py") or (name and "/" in source):
        path = PurePath(source)
        folder = f", and run from {path.parent} or add it to PYTHONPATH" if path.parent.name else ""
        raise InputError(
            f"{prefix}{text} names a file, where Paceline needs a module. "
            f"Write {prefix}{path.stem}:{name or placeholder}{folder}."
        )


def slug(text: str) -> str:
    """Returns a text that is safe as one part of a path or a URL."""
    return re.sub(r"\W+", "-", text)


def counted(number: int, noun: str) -> str:
    """Returns a number with its noun, such as "1 core" and "1,200 episodes"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
