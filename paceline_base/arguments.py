"""Arguments of the Python API that take one value or several."""

import os
from collections.abc import Sequence

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
Tasks = str | Sequence[str] | None


def as_texts(given: Paths | None) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else given or []
    return [os.fspath(one) for one in several]
