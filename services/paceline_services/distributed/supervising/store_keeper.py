"""Chooses the weight store, and keeps a private Redis alive."""

import os
import secrets
import shutil
import time
from contextlib import suppress

from redis import RedisError

from paceline_base.errors import InputError
from paceline_services.distributed.supervising.awake_clock import AwakeClock
from paceline_services.planning.config import REDIS_PASSWORD_VARIABLE, WeightsConfig
from paceline_services.store.interface import UnavailableError
from paceline_services.store.keys import run_keys
from paceline_services.store.redis_server import PROGRAM, RedisServer
from paceline_services.store.redis_store import RedisAddress, RedisStore

_PING_SECONDS = 2.0


def _own_address(config: WeightsConfig) -> RedisAddress | None:
    password = os.environ.get(REDIS_PASSWORD_VARIABLE)
    return RedisAddress(config.redis_url, password) if config.redis_url else None


def check_store(config: WeightsConfig) -> None:
    if address := _own_address(config):
        key = run_keys(secrets.token_hex(8)).weights
        try:
            store = RedisStore(address)
            store.write(key, {"probe": b""})  # A replica answers a ping too.
            store.read(key)
            store.delete(key)
        except (UnavailableError, RedisError, ValueError) as error:
            raise InputError(
                f"Cannot use weights.redis_url={address.url}: {error}. Check that it runs and "
                f"takes writes, and give any password in {REDIS_PASSWORD_VARIABLE}."
            ) from None
    elif config.store == "redis" and not shutil.which(PROGRAM):
        raise InputError(
            f"weights.store=redis needs {PROGRAM} on PATH (sudo apt-get install redis-server), "
            "or weights.redis_url. Or use weights.store=embedded."
        )


class StoreKeeper:
    def __init__(self, config: WeightsConfig, host: str, run_token: str) -> None:
        self._run_token = run_token
        self._own = _own_address(config)
        private = not self._own and config.store != "embedded" and shutil.which(PROGRAM)
        self.server = RedisServer(host) if private else None
        self._pinged_at = self._answered_at = time.monotonic()

    @property
    def address(self) -> RedisAddress | None:
        """The address of Redis, or None for the embedded store."""
        return self.server.address if self.server else self._own

    @property
    def description(self) -> str:
        if self.address is None:
            return "embedded (in a Ray actor)"
        return f"redis ({'private, ' if self.server else ''}{self.address.url})"

    def failure(self, heartbeat_seconds: float, awake_clock: AwakeClock) -> str | None:
        if self.server is None:
            return None
        if self.server.process.poll() is not None:
            return "its process died"
        if time.monotonic() - self._pinged_at > _PING_SECONDS:
            if self.server.answers():
                self._answered_at = time.monotonic()
            self._pinged_at = time.monotonic()
            if (
                awake_clock.since_last_pause(self._pinged_at - self._answered_at)
                > heartbeat_seconds
            ):
                self._answered_at = self._pinged_at
                return "it hung"
        return None

    def close(self) -> None:
        if self.server is not None:
            self.server.stop()
        elif self._own is not None:
            with suppress(UnavailableError):
                RedisStore(self._own).delete(*run_keys(self._run_token))
