"""Keeps a user's own `replay.py` or `services/` from shadowing Paceline's packages."""

import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

_ROOT = Path(__file__).resolve().parent.parent
_PACKAGES = ("actors", "learner", "replay", "services")


class _BesidePaceline:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(_ROOT)]) if name in _PACKAGES else None


def claim() -> None:
    """Makes the top-level package names mean Paceline's. A user's module that is already imported
    goes on working through the names bound to it."""
    if _BesidePaceline in sys.meta_path:
        return
    sys.meta_path.insert(0, _BesidePaceline)
    for package in _PACKAGES:
        file = getattr(sys.modules.get(package), "__file__", None)
        if file is None or Path(file).resolve().parent != _ROOT / package:
            for name in [name for name in sys.modules if name.partition(".")[0] == package]:
                del sys.modules[name]
