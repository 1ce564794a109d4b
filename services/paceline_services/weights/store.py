"""The store between learner and actors: hashes whose fields are written and read atomically, and
bells that tell a reader when to look."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

BELL_SECONDS = 1  # The longest wait for one. Whole, as Redis before version 6 requires.
MEMORY_STORE_THREADS = 64
_THREADS_NEVER_WAITING = 8
Fields = Mapping[str, bytes | memoryview]


class UnavailableError(ConnectionError):
    """A peer is down or being replaced. Whatever was asked of it can be asked again."""


class Store(Protocol):
    def write(self, key: str, fields: Fields, bells: Sequence[str] = ()) -> None:
        """The bells ring once the fields can be read."""

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        """Returns the named fields of a key that exist, or all of its fields if none is named."""

    def wait(self, bell: str) -> bool:
        """Whether it has rung since the last wait, or does soon. It may give up early."""


class MemoryStore:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hashes: dict[str, dict[str, bytes]] = {}
        self._bells: dict[str, threading.Event] = defaultdict(threading.Event)
        # Those who wait must leave threads for whoever would ring.
        self._seats = threading.Semaphore(MEMORY_STORE_THREADS - _THREADS_NEVER_WAITING)

    def write(self, key: str, fields: Fields, bells: Sequence[str] = ()) -> None:
        with self._lock:
            self._hashes.setdefault(key, {}).update({k: bytes(v) for k, v in fields.items()})
            for bell in bells:
                self._bells[bell].set()

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        with self._lock:
            held = self._hashes.get(key, {})
            return {field: held[field] for field in fields or held if field in held}

    def wait(self, bell: str) -> bool:
        with self._lock:
            event = self._bells[bell]
        if self._seats.acquire(blocking=False):
            event.wait(BELL_SECONDS)
            self._seats.release()
        if rang := event.is_set():
            event.clear()
        return rang
