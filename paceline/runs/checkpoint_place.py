"""Chooses where a run saves its checkpoints, so that no two run directories ever save to one
place."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paceline.settings.reading import read_config
from paceline.settings.resolve import Layer, UserSettings
from paceline.settings.trust import require_trust
from paceline_base.errors import InputError
from paceline_services.checkpoints.owner import Owner, read_owner, write_owner
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.records.directory import RunDirectory


@contextmanager
def reaching(checkpoints: Checkpoints) -> Iterator[None]:
    """Reports a checkpoint location that cannot be used as bad input. It is for use before a run
    starts."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot use the checkpoints at {checkpoints.storage.location}: {error}. Check "
            "checkpoint.url, and that you may list, read, write and delete there."
        ) from error


def _saves_to(directory: RunDirectory, location: str) -> bool:
    with suppress(InputError):
        url = read_config(directory.config).get("checkpoint.url") or directory.checkpoints
        return str(url).rstrip("/") == location
    return False


def _has_rival(checkpoints: Checkpoints, owner: Owner, directory: RunDirectory) -> bool:
    """Returns whether the owner is another directory that can be seen to save there still."""
    other, location = RunDirectory(owner.directory), checkpoints.storage.location.rstrip("/")
    return other.path.resolve() != directory.path.resolve() and _saves_to(other, location)


def _was_allowed(url: str, directory: Path) -> bool:
    try:
        require_trust(
            UserSettings(Layer(url, {"checkpoint.url": url})), directory, ("checkpoint.url",)
        )
    except InputError:
        return False
    return True


def belongs_to(checkpoints: Checkpoints, directory: RunDirectory, is_rebuilt: bool) -> bool:
    """Returns whether `directory` is the run that saved them, perhaps moved, and no copy of it."""
    owner, here = read_owner(checkpoints.storage), Owner.here(directory.path)
    location = checkpoints.storage.location
    # It may be the `checkpoints` folder of a run, which names no owner.
    if _has_rival(checkpoints, owner or Owner.here(Path(location).parent), directory):
        return False
    if owner is None:  # The user's consent to the URL is kept by directory, so a copy lacks it.
        return is_rebuilt or _was_allowed(location, directory.path)
    # Nodes that share a disk differ in their names. Another machine's disk cannot be seen.
    return is_rebuilt or owner.directory == here.directory or owner.host == here.host


def require_vacant(checkpoints: Checkpoints, directory: RunDirectory) -> None:
    with reaching(checkpoints):
        owner = read_owner(checkpoints.storage)
        if checkpoints.folders():
            problem = "already holds a run's checkpoints"
        elif owner and _has_rival(checkpoints, owner, directory):
            problem = f"is where {owner.directory} saves"
        else:
            return
    raise InputError(
        f"{checkpoints.storage.location} {problem}. Give each run a checkpoint.url of its own."
    )


def claim(checkpoints: Checkpoints, directory: RunDirectory) -> None:
    with reaching(checkpoints):
        checkpoints.storage.require_writable()
        write_owner(checkpoints.storage, Owner.here(directory.path))
