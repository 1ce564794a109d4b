"""`owner.json`: which run directory saves to a `checkpoint.url`.

A copy of a run names the same URL, and each would remove the other's checkpoints as old ones.
"""

import json
import socket
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from paceline_base.errors import InputError
from paceline_services.checkpoints.storage import DamagedError, Storage

OWNER_FORMAT = 1
_FILE = "owner.json"


@dataclass(frozen=True)
class Owner:
    host: str
    directory: str

    @classmethod
    def here(cls, directory: Path) -> Self:
        return cls(socket.gethostname(), str(directory.resolve()))


def read_owner(storage: Storage) -> Owner | None:
    """The run directory that saves there, or None if that is not known."""
    try:
        stored = json.loads(storage.read(_FILE, None))
        if stored["format"] <= OWNER_FORMAT:
            return Owner(str(stored["host"]), str(stored["directory"]))
    except (DamagedError, ValueError, KeyError, TypeError):
        return None
    raise InputError(f"{storage.location}/{_FILE} is from a newer Paceline. Upgrade Paceline.")


def write_owner(storage: Storage, owner: Owner) -> None:
    storage.write(_FILE, json.dumps({"format": OWNER_FORMAT, **asdict(owner)}, indent=1).encode())
