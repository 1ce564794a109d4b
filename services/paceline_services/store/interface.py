"""The store between learner and actors: hashes whose fields are written and read atomically, and
notifications that tell a reader when to look."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

NOTIFICATION_WAIT_SECONDS = 1  # The longest wait. It is whole, as Redis before version 6 requires.
MEMORY_STORE_THREADS = 64
_THREADS_NEVER_WAITING = 8
HashFields = Mapping[str, bytes | memoryview]


class UnavailableError(ConnectionError):
    """A peer is down or being replaced. Whatever was asked of it can be asked again."""


class Store(Protocol):
    def write(self, key: str, fields: HashFields, topics: Sequence[str] = ()) -> None:
        """Sets these fields of a hash, and then notifies each of the `topics`."""

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        """Returns the named fields of a key that exist, or all of its fields if none is named."""

    def wait(self, topic: str) -> bool:
        """Returns whether the topic was notified since the last wait, or is during this one.

        It may give up early.
        """


class MemoryStore:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._hashes: dict[str, dict[str, bytes]] = {}
        self._notified: dict[str, threading.Event] = defaultdict(threading.Event)
        # Those who wait must leave threads for whoever would notify them.
        self._waiting_threads = threading.Semaphore(MEMORY_STORE_THREADS - _THREADS_NEVER_WAITING)

    def write(self, key: str, fields: HashFields, topics: Sequence[str] = ()) -> None:
        with self._lock:
            self._hashes.setdefault(key, {}).update({k: bytes(v) for k, v in fields.items()})
            for topic in topics:
                self._notified[topic].set()

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        with self._lock:
            held = self._hashes.get(key, {})
            return {field: held[field] for field in fields or held if field in held}

    def wait(self, topic: str) -> bool:
        with self._lock:
            event = self._notified[topic]
        if self._waiting_threads.acquire(blocking=False):
            event.wait(NOTIFICATION_WAIT_SECONDS)
            self._waiting_threads.release()
        if was_notified := event.is_set():
            event.clear()
        return was_notified
