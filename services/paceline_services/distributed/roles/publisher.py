"""The learner's thread that brings acting weights to the store, so that updates never wait."""

import threading
import time
from collections.abc import Set
from contextlib import suppress

from paceline_learner.hardware.snapshots import WeightsCopy
from paceline_services.distributed.roles.base import WorkerState
from paceline_services.distributed.roles.current_store import CurrentStore
from paceline_services.learning.updater import ActingWeights
from paceline_services.store.interface import UnavailableError
from paceline_services.weights.channel import WeightsChannel

_CHECK_SECONDS = 1.0  # A store that was replaced is empty.


class Publisher:
    """Frozen parameters go out once. Each version is compared with them on the learner's device,
    since an agent may change one all the same, as it does a target network's."""

    def __init__(self, run_token: str, worker: WorkerState, frozen_names: Set[str]) -> None:
        self._worker = worker
        self._channel = WeightsChannel(CurrentStore(worker), run_token)
        self._frozen_names = self._unchanged_names = frozen_names
        self._first_frozen: WeightsCopy | None = None
        self._latest: tuple[ActingWeights, float] | None = None  # With when they were offered.
        self.wake = threading.Event()

    def offer(self, weights: ActingWeights) -> None:
        """Queues weights for publishing, in place of any that have not gone out yet."""
        self._latest = (weights, time.time())
        self.wake.set()

    def run(self) -> None:
        while True:
            self.wake.clear()
            with suppress(UnavailableError):
                if (latest := self._latest) and self._channel.lacks_weights(latest[0].version):
                    with self._worker.watch("learner_publish"):
                        self.publish(*latest)
            self.wake.wait(_CHECK_SECONDS)

    def publish(self, weights: ActingWeights, copied_at: float | None = None) -> None:
        copy = weights.copy
        first = self._first_frozen = self._first_frozen or copy.only(self._frozen_names)
        self._unchanged_names = copy.unchanged_since(first, self._unchanged_names & copy.names)
        changing = copy.arrays(copy.names - self._unchanged_names)
        self._channel.publish_weights(weights.version, changing, first.arrays, copied_at)
