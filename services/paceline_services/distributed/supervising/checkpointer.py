"""Saves and restores on a thread of its own, one job at a time, while the run goes on."""

import errno
import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from paceline_services.checkpoints.storage import DamagedError
from paceline_services.checkpoints.store import Checkpoint, Checkpoints
from paceline_services.distributed.supervising.worker import Worker
from paceline_services.records.tensor_file import Arrays
from paceline_services.store.interface import UnavailableError

log = logging.getLogger(__name__)
_MAX_FAILED_SAVES = 3


class Checkpointer:
    def __init__(self, checkpoints: Checkpoints, shards: int) -> None:
        self._checkpoints = checkpoints
        self._shards = shards
        self._thread = ThreadPoolExecutor(1)
        self._loads: list[Future[None]] = []
        self._save: Future[Checkpoint] | None = None
        self._failed_saves = 0
        self.saves = 0
        self.encoder: Arrays | None = None  # Of the last save, in a pretraining run.
        self.saved_at = time.monotonic()
        self.is_reading = False  # Whether a save has yet to fix what it will hold.

    @property
    def is_saving(self) -> bool:
        return self._save is not None

    def load(self, worker: Worker) -> None:
        """Give a new shard or learner what the last checkpoint holds for it."""
        worker.loading = True
        self._loads.append(self._thread.submit(self._load, worker))

    def _load(self, worker: Worker) -> None:
        try:
            if worker.role == "learner":
                worker.proxy.start(self._checkpoints.read_learner())
            else:
                self._checkpoints.restore_shard(worker.proxy, worker.index, self._shards)
                worker.proxy.close_episodes()
            worker.serving = True
        except UnavailableError:
            pass  # It died, and its replacement will be loaded in turn.
        except DamagedError as error:
            self._checkpoints.load()
            worker.failure = (f"its checkpoint is damaged: {error}", None)

    def save(self, shards: list[Worker], learner: Worker, run: dict[str, Any]) -> None:
        proxies = [shard.proxy for shard in shards]

        def save_learner() -> dict[str, Any]:  # The last part to be read.
            saved = learner.proxy.save()
            self.is_reading, self.encoder = False, saved.pop("encoder", None)
            return saved

        self.is_reading = True
        self._save = self._thread.submit(self._checkpoints.save, proxies, save_learner, run)

    def collect(self) -> Checkpoint | None:
        """Raise what went wrong in the background, and return a save that has just succeeded."""
        for load in [load for load in self._loads if load.done()]:
            self._loads.remove(load)
            load.result()
        if self._save is None or not self._save.done():
            return None
        save, self._save, self.is_reading = self._save, None, False
        try:
            checkpoint = save.result()
        except UnavailableError:
            return None  # It is tried again as soon as the worker is back.
        except OSError as error:
            self._failed_saves += 1
            if (
                error.errno in (errno.ENOSPC, errno.EDQUOT)
                or self._failed_saves >= _MAX_FAILED_SAVES
            ):
                raise
            log.warning("A checkpoint failed, and will be tried again: %s", error)
            self.saved_at = time.monotonic()
            return None
        self._failed_saves, self.saved_at = 0, time.monotonic()
        self.saves += 1
        return checkpoint

    def close(self) -> None:
        """Call once the workers are gone, which ends any call that waits for one."""
        self._checkpoints.storage.patience_seconds = 0  # And any that waits for a bucket.
        self._thread.shutdown(cancel_futures=True)
