"""The store between learner and actors: hashes whose fields are written and read atomically."""

from collections.abc import Mapping
from typing import Protocol


class UnavailableError(ConnectionError):
    """A peer is down or being replaced. Whatever was asked of it can be asked again."""


class Store(Protocol):
    def write(self, key: str, fields: Mapping[str, bytes]) -> None: ...

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        """Those of the fields that exist; all of them if none is named."""


class MemoryStore:
    def __init__(self) -> None:
        self._hashes: dict[str, dict[str, bytes]] = {}

    def write(self, key: str, fields: Mapping[str, bytes]) -> None:
        self._hashes.setdefault(key, {}).update(fields)

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        held = self._hashes.get(key, {})
        return {field: held[field] for field in fields or held if field in held}
