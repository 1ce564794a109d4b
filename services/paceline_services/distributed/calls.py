"""Calls between roles, any of which may die at any time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, RayActorError

from paceline_services.distributed.roles.base import WorkerState
from paceline_services.store.interface import HashFields, Store, UnavailableError
from paceline_services.store.redis_store import RedisAddress, RedisStore

_PATIENCE_SECONDS = 1.0


def call_each(
    handles: Sequence[Any],
    method: str,
    arguments: Sequence[tuple[Any, ...]],
    whom: str,
    on_wait: Callable[[str], object] | None = None,
) -> list[Any]:
    """Call all at once. A hung peer ends the wait too, when the supervisor kills it."""
    if not handles or any(handle is None for handle in handles):
        raise UnavailableError(whom)
    answers = [h.call.remote(method, *given) for h, given in zip(handles, arguments, strict=True)]
    while True:
        try:
            return ray.get(answers, timeout=_PATIENCE_SECONDS)
        except GetTimeoutError:
            if on_wait is not None:
                on_wait(whom)
        except (RayActorError, ObjectLostError):
            raise UnavailableError(whom) from None


class Proxy:
    """Makes a role's methods callable as if it were here."""

    def __init__(self, handle: Any, whom: str, on_wait: Callable[[str], object] | None = None):
        self._handle = handle
        self._whom = whom
        self._on_wait = on_wait

    def _call(self, method: str, *arguments: Any) -> Any:
        return call_each([self._handle], method, [arguments], self._whom, self._on_wait)[0]

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)


class CurrentStore:
    """Whichever store the supervisor last named."""

    def __init__(self, worker: WorkerState, on_wait: Callable[[str], object] | None = None) -> None:
        self._worker = worker
        self._on_wait = on_wait
        self._redis: tuple[RedisAddress, RedisStore] | None = None

    def _store(self) -> Store:
        named = self._worker.control.store
        if not isinstance(named, RedisAddress):
            return Proxy(named, "the weight store", self._on_wait)
        if self._redis is None or self._redis[0] != named:
            self._redis = (named, RedisStore(named))
        return self._redis[1]

    def write(self, key: str, fields: HashFields, topics: Sequence[str] = ()) -> None:
        store = self._store()
        if isinstance(store, Proxy):  # Ray cannot send a view.
            fields = {name: bytes(value) for name, value in fields.items()}
        store.write(key, fields, topics)

    def wait(self, topic: str) -> bool:
        return self._store().wait(topic)

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        return self._store().read(key, *fields)
