"""A worker's access to the store, which may be replaced while the run goes on."""

from collections.abc import Sequence

from paceline_base import traffic
from paceline_services.distributed.roles.base import WorkerState
from paceline_services.distributed.transport.calls import OnWait, Proxy
from paceline_services.store.interface import HashFields, Store
from paceline_services.store.redis_store import RedisAddress, RedisStore


class CurrentStore:
    """Whichever store the supervisor last named."""

    def __init__(self, worker: WorkerState, on_wait: OnWait = None) -> None:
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
        traffic.sent.add(sum(map(len, fields.values())))

    def wait(self, topic: str) -> bool:
        return self._store().wait(topic)

    def read(self, key: str, *fields: str) -> dict[str, bytes]:
        found = self._store().read(key, *fields)
        traffic.read_from_store.add(sum(map(len, found.values())))
        return found
