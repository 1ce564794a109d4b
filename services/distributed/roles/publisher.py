"""The learner's thread that brings acting weights to the store, so that updates never wait."""

import threading
from contextlib import suppress

from services.distributed.calls import CurrentStore
from services.distributed.roles.base import Vitals
from services.learning.updater import ActingWeights
from services.weights.channel import Channel
from services.weights.store import UnavailableError

_CHECK_SECONDS = 1.0  # A store that was replaced is empty.


class Publisher:
    def __init__(self, run_token: str, vitals: Vitals) -> None:
        self._vitals = vitals
        self._channel = Channel(CurrentStore(vitals), run_token)
        self._latest: ActingWeights | None = None
        self.wake = threading.Event()

    def offer(self, weights: ActingWeights) -> None:
        """They replace any that have not gone out yet."""
        self._latest = weights
        self.wake.set()

    def run(self) -> None:
        while True:
            self.wake.clear()
            with suppress(UnavailableError):
                if (weights := self._latest) and self._channel.lacks_weights(weights.version):
                    with self._vitals.watch("learner_publish"):
                        self._channel.publish_weights(weights.version, weights.copy.arrays())
            self.wake.wait(_CHECK_SECONDS)
