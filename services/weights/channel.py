"""The messages between learner and actors. Each replaces the last, and each is sent again from
time to time, so a store that restarts empty fills again by itself."""

from collections.abc import Iterable, Mapping
from dataclasses import astuple, dataclass

import numpy as np

from paceline_base.packing import pack, unpack
from replay.pacing import Progress
from services.weights.blob import Version, decode_weights, encode_weights
from services.weights.shelf import Load, Shelf, ShelfPlace, ShelfReader
from services.weights.store import Store

# Redis gives a value of 8 MB or more fresh pages each time, which triples the cost of moving it.
_PIECES = [f"weights:{number}" for number in range(32)]


@dataclass(frozen=True)
class Orders:
    steps_stored: int
    updates: int
    allowances: dict[int, tuple[int, int]]  # As `Pacer.allowances`.


def run_keys(run_token: str) -> tuple[str, str]:
    return f"paceline:{run_token}:broadcast", f"paceline:{run_token}:progress"


class Channel:
    def __init__(self, store: Store, run_token: str, uses_shelf: bool = True) -> None:
        """Without `uses_shelf` it reads weights as an actor on another machine does."""
        self._store = store
        self._shelf: Shelf | None = None
        self._progress: dict[str, tuple[bytes, Progress]] = {}
        self._relayed: dict[str, bytes] = {}
        self._shelf_reader = ShelfReader() if uses_shelf else None
        self._broadcast_key, self._progress_key = run_keys(run_token)
        self._progress_bell = f"{self._progress_key}:bell"

    def publish_weights(self, version: Version, weights: Mapping[str, np.ndarray]) -> None:
        """To the shelf, and also to the store once an actor has found the shelf out of reach."""
        self._shelf = self._shelf or Shelf()
        message: dict[str, bytes | memoryview] = {"version": pack(version)}
        message["shelf"] = pack(self._shelf.put(weights))
        if self._store.read(self._broadcast_key, "asked"):
            view = memoryview(encode_weights(version, weights))
            size = -(-len(view) // len(_PIECES))
            message |= {name: view[i * size : (i + 1) * size] for i, name in enumerate(_PIECES)}
            message["stored"] = message["version"]
        self._store.write(self._broadcast_key, message)

    def lacks_weights(self, version: Version) -> bool:
        """Whether some actor cannot get this version."""
        found = self._store.read(self._broadcast_key, "version", "asked", "stored")
        return found.get("stored" if "asked" in found else "version") != pack(version)

    def relay_weights(self, node: str) -> None:
        """Puts any newer weights on a shelf of this process, for the actors on its node."""
        version, place = f"version:{node}", f"shelf:{node}"
        found = self._store.read(self._broadcast_key, "asked", "stored", version, place)
        if "asked" not in found:
            self._store.write(self._broadcast_key, {"asked": b""})
        is_new = "stored" in found and found["stored"] != self._relayed.get(version)
        if is_new and (fetched := self._fetch_stored()):
            self._shelf = self._shelf or Shelf()
            self._relayed = {version: pack(fetched[0]), place: pack(self._shelf.put(fetched[1]))}
        if self._relayed and found.get(place) != self._relayed[place]:
            self._store.write(self._broadcast_key, self._relayed)

    def publish_orders(self, orders: Orders, wake_actors: Iterable[int] = ()) -> None:
        """Each allowance is a field of its own, and those that are left out stand."""
        message = {f"allowance:{actor}": pack(given) for actor, given in orders.allowances.items()}
        message["counts"] = pack([orders.steps_stored, orders.updates])
        self._store.write(self._broadcast_key, message, list(map(self._orders_bell, wake_actors)))

    def wait_for_orders(self, actor: int) -> bool:
        return self._store.wait(self._orders_bell(actor))

    def _orders_bell(self, actor: int) -> str:
        return f"{self._broadcast_key}:bell:{actor}"

    def poll(self, actor: int, relay: str | None = None) -> tuple[Version | None, Orders | None]:
        """The orders hold this actor's allowance alone. `relay` is its node, if that has one."""
        version, allowance = f"version:{relay}" if relay else "version", f"allowance:{actor}"
        message = self._store.read(self._broadcast_key, version, "counts", allowance)
        found = {name: unpack(value) for name, value in message.items()}
        allowances = {actor: tuple(found[allowance])} if allowance in found else {}
        return (
            Version(*found[version]) if version in found else None,
            Orders(found["counts"][0], found["counts"][1], allowances)
            if "counts" in found
            else None,
        )

    def fetch_weights(self, load: Load, relay: str | None = None) -> Version | None:
        """After None, what has been loaded must not be used: ask again."""
        version, shelf = (f"{name}:{relay}" if relay else name for name in ("version", "shelf"))
        if not (found := self._store.read(self._broadcast_key, version, shelf)):
            return None
        place = ShelfPlace(*unpack(found[shelf]))
        if self._shelf_reader and self._shelf_reader.reaches(place):
            is_whole = self._shelf_reader.read(place, load)
            return Version(*unpack(found[version])) if is_whole else None
        if not (fetched := self._fetch_stored()):
            self._store.write(self._broadcast_key, {"asked": b""})
            return None
        load(fetched[1])
        return fetched[0]

    def _fetch_stored(self) -> tuple[Version, dict[str, np.ndarray]] | None:
        found = self._store.read(self._broadcast_key, *_PIECES)
        return decode_weights(b"".join(found[name] for name in _PIECES)) if found else None

    def report_progress(self, actor: int, progress: Progress) -> None:
        message = {str(actor): pack(astuple(progress))}
        self._store.write(self._progress_key, message, [self._progress_bell])

    def wait_for_progress(self) -> bool:
        return self._store.wait(self._progress_bell)

    def read_progress(self) -> dict[int, Progress]:
        """Only the messages that have changed are decoded."""
        for actor, message in self._store.read(self._progress_key).items():
            if actor not in self._progress or self._progress[actor][0] != message:
                self._progress[actor] = (message, Progress(*unpack(message)))
        return {int(actor): progress for actor, (_, progress) in self._progress.items()}
