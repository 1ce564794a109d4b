"""What the supervisor and its workers tell each other."""

from dataclasses import dataclass, field
from typing import Any

from paceline_base.cell_modules import CellCodeParcel
from paceline_replay.pacing import NO_MARK
from paceline_services.monitoring.histograms import Histogram
from paceline_services.monitoring.usage import ProcessUsage
from paceline_services.store.redis_store import RedisAddress


@dataclass(frozen=True)
class Assignment:
    # It is first, since the plan may hold settings whose class a notebook defined.
    cell_code: CellCodeParcel = field(default_factory=CellCodeParcel, kw_only=True, compare=False)
    plan: Any  # The role's part of the `RunPlan`.
    run_token: str
    role: str
    index: int
    incarnation: int
    threads: int
    search_path: tuple[str, ...]  # The driver's, on which the user's own modules are found.
    rendezvous: str | tuple[str, int] | None = None  # If there are several learners.
    envs: int = 1  # An actor's environments.
    eval_device: str = "cpu"  # Where an evaluator acts. It is `auto` until the first has chosen.

    @property
    def file_stem(self) -> str:
        """The name, less its suffix, of each file that the worker leaves on its node."""
        return f"paceline-{self.run_token}-{self.role}-{self.index}-{self.incarnation}"


@dataclass(frozen=True)
class Control:
    """The supervisor's instructions to workers, which it sends again whenever they change."""

    shards: tuple[Any, ...] = ()  # Ray handles; None for a shard that is not ready.
    followers: tuple[Any, ...] = ()  # The same, for each learner but the first.
    inference: Any = None
    relays: frozenset[str] = frozenset()  # The nodes that have one.
    store: RedisAddress | Any = None  # Or the handle of the embedded store.
    roster: dict[int, int] = field(default_factory=dict)  # Each actor's current incarnation.
    actors_wanted: int = 0
    leaving: frozenset[int] = frozenset()  # These actors deliver their steps and stop.
    last_mark: int = NO_MARK  # The last whose snapshot the next checkpoint is sure to hold.
    evaluator_behind: bool = False
    paused: bool = False


@dataclass
class WorkerReport:
    pid: int
    node_ip: str
    node_id: str
    visible_gpus: str | None  # Its CUDA_VISIBLE_DEVICES, by which Ray gives a learner its GPU.
    ready: bool
    silent_seconds: float
    waiting: tuple[str, float] | None  # For what, and for how long.
    error: str | None  # A traceback.
    logs: list[tuple[int, str]]
    stage_seconds: dict[str, float]
    histograms: dict[str, Histogram]  # What was observed since the report before.
    usage: ProcessUsage
    versions: dict[str, str] | None  # In the first report alone.
    news: dict[str, Any]
