"""Counts the payloads that this process has sent to the other processes of its run."""

import threading
from dataclasses import dataclass, field


@dataclass
class ByteCounter:
    total: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, size_bytes: int) -> None:
        with self._lock:
            self.total += size_bytes


sent = ByteCounter()
# The store may be a Redis that other programs share, so its readers count what it sends.
read_from_store = ByteCounter()
