"""Checksums of the user's own modules, so that runs of different code are not taken for seeds."""

import ast
import hashlib
import importlib.util
import logging
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from paceline_actors.tasks import parse_task
from paceline_base import PACKAGES
from paceline_base.registry import is_import_path
from paceline_services.planning.config import RunConfig
from paceline_services.planning.task_facts import TaskFacts

log = logging.getLogger(__name__)


def _is_installed(place: str) -> bool:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return any(Path(place).is_relative_to(folder) for folder in folders)


def _own_specs(name: str) -> Iterator[ModuleSpec]:
    """Finds a module of the user's, and each package above it, without importing any."""
    top, *below = name.split(".")
    if not top or top in (*PACKAGES, "__main__", *sys.stdlib_module_names):
        return
    try:
        spec = importlib.util.find_spec(top)
    except ValueError:  # It is loaded, and was made without a file.
        return
    while spec is not None:
        folders = list(spec.submodule_search_locations or ())
        if spec.origin and spec.has_location and not _is_installed(spec.origin):
            yield spec
        if not (below and folders):
            return
        # The bare name spares the finder a look at parent packages, which are not loaded.
        parent, spec = spec.name, PathFinder.find_spec(below.pop(0), folders)
        if spec is not None:
            spec.name = f"{parent}.{spec.name}"


def _imported_names(spec: ModuleSpec, source: bytes) -> Iterator[str]:
    """Lists what the source imports anywhere. A name after `from ... import` may be a module."""
    with suppress(SyntaxError, ValueError, ImportError):  # It may be a compiled extension.
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                base = importlib.util.resolve_name(
                    "." * node.level + (node.module or ""), spec.parent
                )
                yield from (f"{base}.{alias.name}" for alias in node.names)


def checksums_of(modules: Iterable[str]) -> dict[str, str]:
    """Returns the SHA-256 of each of these modules and of all that they import, by name.

    Paceline, the standard library and installed packages are left out.
    """
    checksums, waiting = {}, list(modules)
    while waiting:
        for spec in _own_specs(waiting.pop()):
            if spec.name not in checksums:
                source = Path(str(spec.origin)).read_bytes()
                checksums[spec.name] = hashlib.sha256(source).hexdigest()
                waiting += _imported_names(spec, source)
    return dict(sorted(checksums.items()))


def checksums_for_run(config: RunConfig, facts: TaskFacts) -> dict[str, str]:
    agent = config.agent
    classes = [
        agent.name,
        agent.encoder,
        getattr(agent, "tracker", ""),
        *config.aux.name.split(","),
    ]
    named = [name.partition(":")[0] for name in classes if is_import_path(name)]
    named += [parse_task(config.task).module or "", facts.env_module or ""]
    return checksums_of(named)


def user_code_record(config: RunConfig, facts: TaskFacts, saved: dict[str, Any]) -> dict[str, Any]:
    """Returns the summary's `user_code` and `user_code_changes`. `saved` is from a checkpoint."""
    now, changes = checksums_for_run(config, facts), list(saved.get("user_code_changes", []))
    for module, before in saved.get("user_code", {}).items():
        if now.get(module) != before:
            log.warning("%s has been edited since update %d.", module, saved["updates"])
            changes.append({"module": module, "update": saved["updates"], "sha256_before": before})
    return {"user_code": now, "user_code_changes": changes}
