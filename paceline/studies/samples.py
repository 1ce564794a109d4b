"""What a study measures: a window of one run at one point, and a run's way to the target score."""

from dataclasses import dataclass, field
from typing import Any

from paceline.studies.setups import Setup

RESOURCES = ("cpu_cores", "memory_bytes", "network_bytes_per_second")
_FULL_SHARE = 0.95
_CONTENDED_SHARE = 0.9
_NOTABLE_CORES = 0.5


@dataclass(frozen=True)
class Sample:
    """A sample measures one point once. Format 1 has the fields up to the stages' seconds.

    Attributes:
        policy_lag: How many updates old the acting weights were, on average.
        stage_seconds_per_second: The time in each stage, summed over a role's processes.
        settled: Whether the window's two halves had the same rate, within 10%.
        steps_taken_per_second: The steps in the window itself. At a fixed ratio they can differ
            from `frames_per_second`, which is the rate that the run can keep up.
        updates_made_per_second: The updates in the window itself, likewise.
        usage: Each of `RESOURCES`, by role.
        quantiles: The median and the 99th percentile of each of the run's histograms.
        machine_busy: The share of the driver's machine's cores that any program used.
        other_cores: How many of those cores other programs used.
        device: `cpu`, `cuda`, or `simulated` if a sleep stands in for a GPU's update.
        device_update_seconds: An update's time on a real or simulated GPU, where it is known.
        updates_per_step: The ratio of updates to steps, or None if the run was free-running.
        machine: The processor, the GPU and the version of Paceline's source.
    """

    mode: str
    shards: int
    actors: int
    repeat: int
    frames_per_second: float
    updates_per_second: float
    policy_lag: float
    bottleneck: str
    cores: int
    learner_threads: int
    stage_seconds_per_second: dict[str, float]
    varied: dict[str, Any] = field(default_factory=dict)
    learners: int = 1
    settled: bool | None = None
    steps_taken_per_second: float = 0.0
    updates_made_per_second: float = 0.0
    usage: dict[str, dict[str, float]] = field(default_factory=dict)
    gpu_busy: float | None = None
    quantiles: dict[str, float | None] = field(default_factory=dict)
    machine_busy: float = 0.0
    other_cores: float = 0.0
    device: str = "cpu"
    device_update_seconds: float = 0.0
    frames_per_step: int = 1
    updates_per_step: float | None = None
    batch_size: int = 0
    machine: str = ""

    @property
    def setup(self) -> Setup:
        return Setup(self.mode, self.shards, self.varied)

    def used(self, resource: str, role: str | None = None) -> float | None:
        """Returns one of `RESOURCES`, for a role or in total. It is None if it was not measured."""
        amounts = [own[resource] for name, own in self.usage.items() if role in (None, name)]
        return sum(amounts) if self.usage else None

    @property
    def is_contended(self) -> bool:
        """Whether other programs took cores that the run could have used."""
        return self.machine_busy > _CONTENDED_SHARE and self.other_cores > _NOTABLE_CORES

    @property
    def is_oversubscribed(self) -> bool:
        threads = self.actors + self.learners * self.learner_threads
        is_full = (self.used("cpu_cores") or 0) > _FULL_SHARE * self.cores
        return threads > self.cores or is_full or self.is_contended


@dataclass(frozen=True)
class TargetRun:
    """A target run trains once at one point, until it has the target score.

    Attributes:
        reached: Whether an evaluation reached the target. The three costs are those up to the first
            evaluation that did, or else those of the whole run.
        core_hours: The CPU time that all of the run's processes used.
        best_score: The best of the run's evaluations.
    """

    mode: str
    shards: int
    varied: dict[str, Any]
    actors: int
    repeat: int
    reached: bool
    seconds: float
    frames: int
    core_hours: float
    best_score: float

    @property
    def setup(self) -> Setup:
        return Setup(self.mode, self.shards, self.varied)
