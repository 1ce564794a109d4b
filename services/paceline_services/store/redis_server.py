"""A private `redis-server`, with a password that is never on a command line or on disk."""

import secrets
import socket
import subprocess
import time

from paceline_base.errors import RunFailedError
from paceline_services.store.interface import UnavailableError
from paceline_services.store.redis_store import RedisAddress, RedisStore
from paceline_services.system.processes import start_child

PROGRAM = "redis-server"
_START_SECONDS = 20
_START_ATTEMPTS = 5  # Another process may take the port between our finding and Redis's binding it.


class RedisServer:
    def __init__(self, host: str) -> None:
        self._host = host
        self._start()

    def _start(self) -> None:
        for _ in range(_START_ATTEMPTS):
            with socket.create_server((self._host, 0)) as placeholder:
                port = placeholder.getsockname()[1]
            password = secrets.token_hex(32)
            self.address = RedisAddress(f"redis://{self._host}:{port}", password)
            self.process = start_child(
                [PROGRAM, "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
            )
            assert self.process.stdin is not None
            with self.process.stdin as settings:
                lines = f'bind {self._host}\nport {port}\nrequirepass {password}\nsave ""\n'
                settings.write(lines.encode())
            deadline = time.monotonic() + _START_SECONDS
            while self.process.poll() is None and time.monotonic() < deadline:
                if self.answers():
                    return
                time.sleep(0.02)
            self.stop()
        raise RunFailedError(f"{PROGRAM} would not start. Use weights.store=embedded.")

    def answers(self) -> bool:
        try:
            RedisStore(self.address).ping()
        except UnavailableError:
            return False
        return True

    def restart(self) -> None:
        """Replaces the server with a new one, on a new address."""
        self.stop()
        self._start()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
