"""The store on Redis."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from paceline_base.errors import RunFailedError
from paceline_services.store.interface import (
    NOTIFICATION_WAIT_SECONDS,
    HashFields,
    UnavailableError,
)

_TIMEOUT_SECONDS = 5
_EXPIRY_SECONDS = 24 * 3600  # A run that is killed must not leave keys on a shared server.
_MAX_VALUE_BYTES = 512 * 2**20  # Redis hangs up on a larger one, which looks like an outage.
# States that pass: a full memory or disk, a failover, or another client's long script.
_PASSING_REFUSALS = ("OOM", "MISCONF", "READONLY", "MASTERDOWN", "NOREPLICAS", "UNBLOCKED", "BUSY")


@dataclass(frozen=True)
class RedisAddress:
    url: str
    password: str | None = field(repr=False)


class RedisStore:
    def __init__(self, address: RedisAddress) -> None:
        self._client: Any = redis.Redis.from_url(
            address.url,
            password=address.password,
            socket_timeout=_TIMEOUT_SECONDS,
            socket_connect_timeout=_TIMEOUT_SECONDS,
            retry=Retry(NoBackoff(), 0),
        )

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (redis.ConnectionError, redis.TimeoutError) as error:
            raise UnavailableError(f"Redis ({error})") from None
        except redis.ResponseError as error:
            if error.status_code not in _PASSING_REFUSALS:
                raise
            # After a failover, only a new connection finds the new primary.
            self._client.connection_pool.disconnect(inuse_connections=False)
            reason = str(error).rpartition("caused error: ")[2]  # Less the command, with its data.
            raise UnavailableError(f"Redis ({reason})") from None

    def write(self, key: str, fields: HashFields, topics: Sequence[str] = ()) -> None:
        if (size := sum(map(len, fields.values()))) > _MAX_VALUE_BYTES:  # Only weights can.
            raise RunFailedError(
                f"The weights take {size / 2**20:,.0f} MiB, and Redis is sent at most "
                f"{_MAX_VALUE_BYTES // 2**20}. Use weights.store=embedded."
            )
        with self._reaching():
            commands = self._client.pipeline().hset(key, mapping=fields)
            for topic in topics:  # A list of one entry, which `wait` takes.
                commands.lpush(topic, b"").ltrim(topic, 0, 0).expire(
                    topic, NOTIFICATION_WAIT_SECONDS
                )
            commands.expire(key, _EXPIRY_SECONDS).execute()

    def wait(self, topic: str) -> bool:
        with self._reaching():
            return self._client.blpop([topic], NOTIFICATION_WAIT_SECONDS) is not None

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        with self._reaching():
            if not fields:
                return {name.decode(): value for name, value in self._client.hgetall(key).items()}
            values = self._client.hmget(key, fields)
        return {
            name: value for name, value in zip(fields, values, strict=True) if value is not None
        }

    def ping(self) -> None:
        with self._reaching():
            self._client.ping()

    def delete(self, *keys: str) -> None:
        with self._reaching():
            self._client.delete(*keys)
