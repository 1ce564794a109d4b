"""The acting weights on their way to the actors. The learner sends them again whenever the store
lacks them, so a store that restarts empty fills again by itself."""

import time
from collections.abc import Callable, Mapping

import numpy as np

from paceline_base.packing import unpack
from paceline_services.monitoring.histograms import Histograms
from paceline_services.store.interface import Store
from paceline_services.store.keys import run_keys
from paceline_services.weights.blob import Version
from paceline_services.weights.mapped_file import Load
from paceline_services.weights.route import WeightsRoute


class WeightsChannel:
    """Publishes and fetches a run's weights, through the store and mapped files."""

    def __init__(
        self,
        store: Store,
        run_token: str,
        maps_files: bool = True,
        histograms: Histograms | None = None,
    ) -> None:
        """A channel without `maps_files` reads weights as an actor on another machine does. A
        reader's `histograms` get the time that each version took to arrive."""
        self._histograms = histograms
        self._delivered: Version | None = None
        self._store, self._key = store, run_keys(run_token).weights
        self._changing = WeightsRoute(store, self._key, "", maps_files)
        self._frozen = WeightsRoute(store, self._key, "frozen:", maps_files)
        self._loaded_frozen: Version | None = None

    def publish_weights(
        self,
        version: Version,
        changing: Mapping[str, np.ndarray],
        frozen: Callable[[], Mapping[str, np.ndarray]] = dict,
        copied_at: float | None = None,
    ) -> None:
        """Sends one version. The `frozen` weights go once for each incarnation of the learner.

        Where a name is in both parts, readers end up with the value in `changing`. `copied_at` is
        the Unix time at which the learner copied the weights, and by default it is now.
        """
        copied_at = copied_at or time.time()
        if self._frozen.lacks(first := version._replace(updates=0)):
            self._frozen.publish(first, frozen(), copied_at)
        self._changing.publish(version, changing, copied_at)

    def lacks_weights(self, version: Version) -> bool:
        """Whether some actor cannot get this version."""
        return self._changing.lacks(version) or self._frozen.lacks(version._replace(updates=0))

    def relay_weights(self, node: str) -> None:
        """Puts any newer weights in a mapped file of this process, for the actors on its node."""
        self._frozen.relay(node)
        self._changing.relay(node)

    def newest_version(self, relay: str | None = None) -> Version | None:
        """Returns the version that a reader can fetch. `relay` is its node, if that has one."""
        found = self._store.read(self._key, field := self._changing.version_field(relay))
        return Version(*unpack(found[field])) if found else None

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
        # A reader's first weights may have waited for it to start.
        if self._histograms and self._delivered not in (None, version):
            seconds = max(time.time() - self._changing.fetched_copied_at, 0.0)
            self._histograms.observe("weight_delivery_seconds", seconds)
        self._delivered = version
        return version
