"""All that a private Ray needs of Ray's private API. `pyproject.toml` bounds Ray's version for it.

`ray.init` has no argument for any of these.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

from paceline_base.errors import RunFailedError

_NODE = "ray._private.node:Node"
# Each is a Python process that a private Ray would start and never use.
_UNUSED_HELPERS = ("start_monitor", "start_log_monitor", "start_api_server")


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise RunFailedError(
            f"Ray {version('ray')} lacks {name}, which a local run needs. Install Paceline "
            "again, so that pip picks a Ray that fits; or use --serial or --address."
        ) from error


@contextmanager
def _replaced(name: str, value: object) -> Iterator[None]:
    original = _find(name)
    path, _, attribute = name.replace(":", ".").rpartition(".")
    owner = pkgutil.resolve_name(path)
    setattr(owner, attribute, value)
    try:
        yield
    finally:
        setattr(owner, attribute, original)


def _do_nothing(*arguments: object, **options: object) -> None:
    pass


@contextmanager
def closed_and_lean() -> Iterator[None]:
    """Hold it from before `ray.init` until after `ray.shutdown`."""
    with ExitStack() as changes:
        # Ray reads these two from the environment once, and the user may have imported it first.
        changes.enter_context(_replaced("ray._private.ray_constants:ENABLE_RAY_CLUSTER", False))
        loader = "ray._raylet:AuthenticationTokenLoader"
        _find(f"{loader}.reset_cache")(_find(f"{loader}.instance")())
        # The janitor ends Ray's processes: they cannot hear the SIGTERM that Ray would wait on.
        for method in (*_UNUSED_HELPERS, "kill_all_processes"):
            changes.enter_context(_replaced(f"{_NODE}.{method}", _do_nothing))
        yield
