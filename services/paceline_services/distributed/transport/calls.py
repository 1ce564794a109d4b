"""Calls between roles, any of which may die at any time."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, ObjectLostError, RayActorError

from paceline_services.distributed.transport.direct import PATIENCE_SECONDS, Client, Endpoint
from paceline_services.store.interface import UnavailableError

# These carry the run's data, so they go over a socket of their own. All others go through Ray.
_DIRECT_METHODS = frozenset({"insert", "exchange", "stats", "ask"})
OnWait = Callable[[str], object] | None


class _Clients(threading.local):
    def __init__(self) -> None:
        self.by_handle: dict[Any, Client] = {}


_clients = _Clients()


def call_each(
    handles: Sequence[Any],
    method: str,
    arguments: Sequence[tuple[Any, ...]],
    whom: str,
    on_wait: OnWait = None,
) -> list[Any]:
    """Calls a method of several roles at once. A hung one ends the wait too, when the supervisor
    kills it."""
    if not handles or any(handle is None for handle in handles):
        raise UnavailableError(whom)
    call = _call_directly if method in _DIRECT_METHODS else call_through_ray
    return call(handles, method, arguments, whom, on_wait)


def call_through_ray(
    handles: Sequence[Any],
    method: str,
    arguments: Sequence[tuple[Any, ...]],
    whom: str,
    on_wait: OnWait = None,
) -> list[Any]:
    answers = [h.call.remote(method, *given) for h, given in zip(handles, arguments, strict=True)]
    while True:
        try:
            return ray.get(answers, timeout=PATIENCE_SECONDS)
        except GetTimeoutError:
            if on_wait is not None:
                on_wait(whom)
        except (RayActorError, ObjectLostError):
            raise UnavailableError(whom) from None


def _call_directly(
    handles: Sequence[Any],
    method: str,
    arguments: Sequence[tuple[Any, ...]],
    whom: str,
    on_wait: OnWait,
) -> list[Any]:
    def endpoints() -> list[Endpoint]:
        return call_through_ray(handles, "endpoint", [()] * len(handles), whom, on_wait)

    def on_silence() -> None:
        if on_wait is not None:
            on_wait(whom)
        endpoints()  # A lost host closes no socket, but Ray knows of its end.

    known = _clients.by_handle
    try:
        if not all(handle in known for handle in handles):
            for handle, endpoint in zip(handles, endpoints(), strict=True):
                if handle not in known:
                    known[handle] = Client(endpoint, on_silence)
        clients = [known[handle] for handle in handles]
        for client, given in zip(clients, arguments, strict=True):
            client.send(method, given, on_silence)
        return [client.receive(on_silence) for client in clients]
    except BaseException as error:
        for handle in known.keys() & handles:  # Or a late answer would meet the next call.
            known.pop(handle).close()
        if isinstance(error, OSError):
            raise UnavailableError(whom) from None
        raise


class Proxy:
    """Makes a role's methods callable as if it were here."""

    def __init__(self, handle: Any, whom: str, on_wait: OnWait = None):
        self._handle = handle
        self._whom = whom
        self._on_wait = on_wait

    def _call(self, method: str, *arguments: Any) -> Any:
        return call_each([self._handle], method, [arguments], self._whom, self._on_wait)[0]

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return partial(self._call, method)
