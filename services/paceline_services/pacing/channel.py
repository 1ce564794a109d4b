"""The messages that pace a run. Each replaces the last, and each is sent again from time to time,
so a store that restarts empty fills again by itself."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass

from paceline_base.packing import pack, unpack
from paceline_replay.pacing import Progress
from paceline_services.store.interface import Store
from paceline_services.store.keys import run_keys


@dataclass(frozen=True)
class Allowances:
    """How many steps the learner allows each actor in all, with the run's counts at that time."""

    steps_stored: int
    updates: int
    by_actor: dict[int, tuple[int, int]]  # The actor's incarnation, and its steps.


class PacingChannel:
    """Sends and reads a run's allowances and progress reports, through the store."""

    def __init__(self, store: Store, run_token: str) -> None:
        self._store, self._keys = store, run_keys(run_token)
        self._progress: dict[str, tuple[bytes, Progress]] = {}
        self._progress_topic = f"{self._keys.progress}:notified"

    def _allowance_topic(self, actor: int) -> str:
        return f"{self._keys.allowances}:notified:{actor}"

    def publish_allowances(self, allowances: Allowances, wake_actors: Iterable[int] = ()) -> None:
        """Publishes the counts and the actors' allowances. Each allowance is a field of its own,
        and those that are left out stand."""
        message = {str(actor): pack(given) for actor, given in allowances.by_actor.items()}
        message["counts"] = pack([allowances.steps_stored, allowances.updates])
        topics = list(map(self._allowance_topic, wake_actors))
        self._store.write(self._keys.allowances, message, topics)

    def wait_for_allowance(self, actor: int) -> bool:
        return self._store.wait(self._allowance_topic(actor))

    def read_allowance(self, actor: int) -> Allowances | None:
        """Returns the counts with this actor's allowance alone, or None if none is published."""
        found = self._store.read(self._keys.allowances, "counts", field := str(actor))
        if "counts" not in found:
            return None
        steps_stored, updates = unpack(found["counts"])
        own = {actor: tuple(unpack(found[field]))} if field in found else {}
        return Allowances(steps_stored, updates, own)

    def report_progress(self, actor: int, progress: Progress) -> None:
        message = {str(actor): pack(astuple(progress))}
        self._store.write(self._keys.progress, message, [self._progress_topic])

    def wait_for_progress(self) -> bool:
        return self._store.wait(self._progress_topic)

    def read_progress(self) -> dict[int, Progress]:
        """Returns each actor's progress, and decodes only the messages that have changed."""
        for actor, message in self._store.read(self._keys.progress).items():
            if actor not in self._progress or self._progress[actor][0] != message:
                self._progress[actor] = (message, Progress(*unpack(message)))
        return {int(actor): progress for actor, (_, progress) in self._progress.items()}
