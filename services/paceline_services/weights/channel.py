"""The messages between learner and actors. Each replaces the last, and each is sent again from
time to time, so a store that restarts empty fills again by itself."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import astuple, dataclass

import numpy as np

from paceline_base.packing import pack, unpack
from paceline_replay.pacing import Progress
from paceline_services.weights.blob import Version
from paceline_services.weights.route import WeightsRoute
from paceline_services.weights.shelf import Load
from paceline_services.weights.store import Store


@dataclass(frozen=True)
class Orders:
    steps_stored: int
    updates: int
    allowances: dict[int, tuple[int, int]]  # As `Pacer.allowances`.


def run_keys(run_token: str) -> tuple[str, str]:
    return f"paceline:{run_token}:broadcast", f"paceline:{run_token}:progress"


class Channel:
    def __init__(self, store: Store, run_token: str, uses_shelf: bool = True) -> None:
        """Opens a run's channel. Without `uses_shelf` it reads weights as an actor on another
        machine does."""
        self._store = store
        self._progress: dict[str, tuple[bytes, Progress]] = {}
        self._broadcast_key, self._progress_key = run_keys(run_token)
        self._progress_bell = f"{self._progress_key}:bell"
        self._changing = WeightsRoute(store, self._broadcast_key, "", uses_shelf)
        self._frozen = WeightsRoute(store, self._broadcast_key, "frozen:", uses_shelf)
        self._loaded_frozen: Version | None = None

    def publish_weights(
        self,
        version: Version,
        changing: Mapping[str, np.ndarray],
        frozen: Callable[[], Mapping[str, np.ndarray]] = dict,
    ) -> None:
        """Sends one version. The `frozen` weights go once for each incarnation of the learner.

        Where a name is in both parts, readers end up with the value in `changing`.
        """
        if self._frozen.lacks(first := version._replace(updates=0)):
            self._frozen.publish(first, frozen())
        self._changing.publish(version, changing)

    def lacks_weights(self, version: Version) -> bool:
        """Whether some actor cannot get this version."""
        return self._changing.lacks(version) or self._frozen.lacks(version._replace(updates=0))

    def relay_weights(self, node: str) -> None:
        """Puts any newer weights on a shelf of this process, for the actors on its node."""
        self._frozen.relay(node)
        self._changing.relay(node)

    def publish_orders(self, orders: Orders, wake_actors: Iterable[int] = ()) -> None:
        """Publishes the counts and the actors' allowances. Each allowance is a field of its own,
        and those that are left out stand."""
        message = {f"allowance:{actor}": pack(given) for actor, given in orders.allowances.items()}
        message["counts"] = pack([orders.steps_stored, orders.updates])
        self._store.write(self._broadcast_key, message, list(map(self._orders_bell, wake_actors)))

    def wait_for_orders(self, actor: int) -> bool:
        return self._store.wait(self._orders_bell(actor))

    def _orders_bell(self, actor: int) -> str:
        return f"{self._broadcast_key}:bell:{actor}"

    def poll(self, actor: int, relay: str | None = None) -> tuple[Version | None, Orders | None]:
        """The orders hold this actor's allowance alone. `relay` is its node, if that has one."""
        version, allowance = self._changing.version_field(relay), f"allowance:{actor}"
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
        """Calls `load` with each part that the reader lacks, and returns the version that it has.

        After None, what has been loaded must not be used: ask again.
        """
        self._loaded_frozen = self._loaded_frozen or self._frozen.fetch(load, relay)
        if self._loaded_frozen is None or (version := self._changing.fetch(load, relay)) is None:
            return None
        if version.incarnation != self._loaded_frozen.incarnation:
            self._loaded_frozen = None
            return None
        return version

    def report_progress(self, actor: int, progress: Progress) -> None:
        message = {str(actor): pack(astuple(progress))}
        self._store.write(self._progress_key, message, [self._progress_bell])

    def wait_for_progress(self) -> bool:
        return self._store.wait(self._progress_bell)

    def read_progress(self) -> dict[int, Progress]:
        """Returns each actor's progress, and decodes only the messages that have changed."""
        for actor, message in self._store.read(self._progress_key).items():
            if actor not in self._progress or self._progress[actor][0] != message:
                self._progress[actor] = (message, Progress(*unpack(message)))
        return {int(actor): progress for actor, (_, progress) in self._progress.items()}
