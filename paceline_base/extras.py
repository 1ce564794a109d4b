"""Optional dependencies."""

import importlib.util

from paceline_base.errors import InputError


def require_extra(package: str, extra: str, needed_by: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise InputError(
            f"{needed_by} needs the package {package}. "
            f"In Paceline's checkout, run: pip install '.[{extra}]'"
        )
