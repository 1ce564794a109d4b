"""A relay's loop: bring each version of the weights to its node once, for all the actors there."""

import time
from contextlib import suppress

from paceline_learner.hardware.allocator import keep_freed_memory
from paceline_services.distributed.roles.base import Role
from paceline_services.distributed.roles.current_store import CurrentStore
from paceline_services.store.interface import UnavailableError
from paceline_services.weights.channel import WeightsChannel

_LOOK_SECONDS = 0.05


class RelayRole(Role):
    def run(self) -> None:
        keep_freed_memory()
        channel = WeightsChannel(
            CurrentStore(self.worker, self.worker.waits_for), self.assignment.run_token
        )
        while True:
            self.worker.beat()
            with suppress(UnavailableError):
                channel.relay_weights(self.worker.node)
            time.sleep(_LOOK_SECONDS)
