"""Changes the actor count of a live run."""

import os
import time
from typing import Any

from paceline.settings.reading import parse_yaml, read_text
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.writing import dump_yaml
from paceline_actors.config import ActorConfig
from paceline_base.errors import InputError, RunFailedError
from paceline_services.records.directory import RunDirectory
from paceline_services.system.files import write_atomically

_PATIENCE_SECONDS = 600.0


def _live_status(directory: RunDirectory) -> dict[str, Any]:
    status = directory.read_status()
    if status["status"] != "running":
        raise InputError(
            f"{directory.path} is not running: it is {status['status']}. "
            "Use `paceline resume --actors N`."
        )
    if status.get("runner") == "data":
        raise InputError(f"{directory.path} learns from data, and has no actors to scale.")
    if status.get("runner") == "serial":
        raise InputError(
            "A serial run cannot be scaled. Stop it, and use `paceline resume --actors N`."
        )
    return status


def scale(run: str | os.PathLike[str], actors: int | str) -> dict[str, Any]:
    """Changes a live run's number of actors, and returns its status once that many are up.

    Args:
        run: A run's folder, or a `Run`.
        actors: The number. With `"auto"` the run chooses it from now on, and the call returns once
            the run has agreed.
    """
    count = UserSettings(Layer(None, {"actor.count": actors})).section("actor", ActorConfig).count
    directory = RunDirectory(run)
    _live_status(directory)
    request, deadline = directory.request_scale(count), time.monotonic() + _PATIENCE_SECONDS
    accepted = False
    while time.monotonic() < deadline:
        status = _live_status(directory)
        reply = status.get("scale_reply", {})
        if reply.get("id") == request and not accepted:
            if reply["error"]:
                raise InputError(f"The run cannot take {count} actors: {reply['error']}")
            accepted = True
            # So that a resume carries on with as many.
            config = parse_yaml(read_text(directory.config), str(directory.config))
            config["actor"]["count"] = count
            write_atomically(directory.config, dump_yaml(config).encode(), durable=True)
        if accepted and count == "auto":
            return status
        if accepted and status["actors"] != count:
            raise RunFailedError(f"Meanwhile, someone asked for {status['actors']} actors.")
        listed = sum(worker["role"] == "actor" for worker in status["workers"])
        if accepted and status["actors_running"] == listed == count:
            return status
        time.sleep(0.1)
    raise RunFailedError(f"The run has not reached {count} actors yet. See {directory.logs}.")
