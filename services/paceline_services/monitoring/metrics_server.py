"""The HTTP server behind `/metrics`, on which idle connections cannot pile up."""

import socket
import threading
from collections import deque
from contextlib import suppress
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

_MOST_CONNECTIONS = 32  # Each holds a thread and a file of the driver, which saves checkpoints.
_POLL_SECONDS = 0.05  # `close` waits for the next poll, at the end of every run.


class MetricsServer(ThreadingTCPServer):
    """Serves a registry from a thread until `close`. A connection that is still open after
    32 newer ones have come is dropped."""

    daemon_threads = allow_reuse_address = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, host: str, port: int, registry: CollectorRegistry) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), MetricsHandler.factory(registry))
        self._newest: deque[socket.socket] = deque()
        threading.Thread(target=self.serve_forever, args=(_POLL_SECONDS,), daemon=True).start()

    def process_request(self, request: Any, client_address: Any) -> None:
        self._newest.append(request)
        self._keep_newest(_MOST_CONNECTIONS)
        super().process_request(request, client_address)

    def finish_request(self, request: Any, client_address: Any) -> None:
        with suppress(OSError):  # A broken connection would print a traceback in the run's output.
            super().finish_request(request, client_address)

    def _keep_newest(self, count: int) -> None:
        while len(self._newest) > count:
            with suppress(OSError):  # Most have been answered and closed already.
                self._newest.popleft().shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        self._keep_newest(0)
