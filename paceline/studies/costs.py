"""Fits what each stage costs to the samples of one workload, at any counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, nnls

from paceline.studies.samples import Sample

FARTHEST_MULTIPLE = 4  # Of the most shards or learners that were measured, and of a curve's actors.
USABLE_CORE_SHARE = 0.95  # The kernel and the scheduler's gaps take the rest.
_POLLED_ACTORS = 32  # The driver polls no more actors than this in a round.
# Processes at a lower priority still get some of a full machine.
_LEAST_ACTOR_CORE_SHARE = 0.05
# A term is fitted only if so much of it is left unexplained by the terms before it.
_LEAST_NEW_SHARE = 0.2
# What each role's CPU time may grow with. Of terms that grew together, the first gets the cost.
_CPU_TERMS = {
    "actor": ("steps", "actors"),
    "shard": ("steps", "updates", "shards"),
    "learner": ("updates", "learner_updates", "steps", "learners"),
    "inference": ("steps", "always"),
    "store": ("steps", "always"),
    "driver": ("always", "polled_actors"),
    "ray": ("always", "actors"),
}
_NETWORK_TERMS = ("steps", "updates", "always")
_ACTOR_STAGES = ("actor_step", "actor_send", "actor_sync")


class Counts(NamedTuple):
    actors: int
    shards: int
    learners: int


def counts_of(sample: Sample) -> Counts:
    return Counts(sample.actors, sample.shards, sample.learners)


def terms_at(counts: Counts, steps: float = 0.0, updates: float = 0.0) -> dict[str, float]:
    """Returns all that a cost may be proportional to, at these counts and rates for each second."""
    return {
        "always": 1.0,
        "steps": steps,
        "updates": updates,
        "learner_updates": updates * (counts.learners - 1),
        "polled_actors": min(counts.actors, _POLLED_ACTORS),
        "batch_share": 1 / counts.learners,
        "exchanged_share": 1 - 1 / counts.learners,  # Of the gradients, in a ring all-reduce.
        "other_learners": counts.learners - 1,
        **counts._asdict(),
    }


@dataclass(frozen=True)
class Linear:
    """A cost that is a sum of terms, each with a price that is not negative."""

    prices: dict[str, float]

    @classmethod
    def fit(
        cls, names: Sequence[str], terms: Sequence[Mapping[str, float]], costs: Sequence[float]
    ) -> "Linear":
        """Fits by least squares those of the named terms that the measurements can tell apart."""
        columns: dict[str, np.ndarray] = {}
        for name in names:
            rest = column = np.array([row[name] for row in terms], dtype=float)
            if columns:
                known = np.column_stack([*columns.values()])
                rest = column - known @ np.linalg.lstsq(known, column, rcond=None)[0]
            if np.linalg.norm(rest) > _LEAST_NEW_SHARE * np.linalg.norm(column):
                columns[name] = column
        prices, _ = nnls(np.column_stack([*columns.values()]), np.array(costs, dtype=float))
        return cls(dict(zip(columns, prices.tolist(), strict=True)))

    def at(self, terms: Mapping[str, float]) -> float:
        return sum(price * terms[name] for name, price in self.prices.items())


def steps_on_shared_cores(actors: int, cores: float, compute: float, asleep: float) -> float:
    """Returns the steps a second of actors that each compute and then sleep for so many seconds.

    This is the closed queue known as the machine-repairman model, with the cores as its servers.
    """
    if asleep <= 0 or compute <= 0:
        return min(actors, cores) / compute if compute > 0 else actors / asleep
    computing = np.arange(1, actors + 1)
    finishing = np.minimum(computing, cores) / compute
    log_odds = np.append(0, np.cumsum(np.log((actors - computing + 1) / asleep / finishing)))
    odds = np.exp(log_odds - log_odds.max())
    return float(odds[1:] @ finishing / odds.sum())


@dataclass(frozen=True)
class Costs:
    """What the stages of one workload cost.

    Attributes:
        compute_seconds: The CPU time of an actor's step.
        asleep_seconds: The rest of a step's time, such as a simulator's sleep or a call's latency.
        cpu_cores: The cores that each role uses.
        update_seconds: The time of an update, by the number of learners.
        draw_seconds: The time that a learner takes to fetch one update's batch.
        actor_memory_bytes: The resident memory of one actor.
        example: One of the samples, for the facts that they all share.
        measured: The counts at which there are samples.
    """

    compute_seconds: float
    asleep_seconds: float
    cpu_cores: dict[str, Linear]
    network_bytes_per_second: Linear
    update_seconds: Linear
    draw_seconds: Linear
    actor_memory_bytes: float
    example: Sample
    measured: frozenset[Counts]

    def measured_numbers(self, role: str) -> set[int]:
        """Returns the numbers of an `actor`, a `shard` or a `learner` that were measured."""
        return {getattr(counts, f"{role}s") for counts in self.measured}

    def knows(self, role: str, count: int) -> bool:
        """Returns whether the samples say anything of the cost of so many shards or learners."""
        measured = self.measured_numbers(role)
        is_near = len(measured) > 1 and count <= FARTHEST_MULTIPLE * max(measured)
        return count in measured or is_near

    def cores_by_role(self, counts: Counts, steps: float, updates: float) -> dict[str, float]:
        terms = terms_at(counts, steps, updates)
        cores = {role: cost.at(terms) for role, cost in self.cpu_cores.items()}
        # A learner has its updates' threads and one that draws, however many frames arrive.
        most = counts.learners * (self.example.learner_threads + 1)
        return cores | {"learner": min(cores["learner"], most)}


def cores_left(cores: float, taken: float) -> float:
    """Returns the cores that actors get. The learner and the shards have a higher priority."""
    return max(USABLE_CORE_SHARE * cores - taken, _LEAST_ACTOR_CORE_SHARE * cores)


def _terms_of(sample: Sample) -> dict[str, float]:
    rates = sample.steps_taken_per_second, sample.updates_made_per_second
    return terms_at(counts_of(sample), *rates)


def _busy_actors(sample: Sample) -> float:
    return sum(sample.stage_seconds_per_second.get(stage, 0) for stage in _ACTOR_STAGES)


def _asleep_seconds(sample: Sample, compute: float) -> float:
    """Returns the time of a step that is neither computing nor waiting for a core."""
    steps, busy = sample.steps_taken_per_second, _busy_actors(sample)
    actors, step_seconds = max(round(busy), 1), busy / steps
    cores = cores_left(sample.cores, (sample.used("cpu_cores") or 0) - compute * steps)

    def excess_seconds(asleep: float) -> float:
        return actors / steps_on_shared_cores(actors, cores, compute, asleep) - step_seconds

    if not compute:
        return step_seconds
    return 0.0 if excess_seconds(0) >= 0 else brentq(excess_seconds, 0, step_seconds, xtol=1e-9)


def _is_learner_full(sample: Sample) -> bool:
    return sample.mode == "free-running" or sample.bottleneck == "learner"


def _fullest(samples: Sequence[Sample]) -> list[Sample]:
    """Returns the samples in which the learners never waited for steps, or all if there are none.

    A learner that waits draws fewer batches at once, and hides its device's time in that wait.
    """
    full = {sample.learners for sample in samples if _is_learner_full(sample)}
    return [s for s in samples if _is_learner_full(s) or s.learners not in full]


def _seconds_per_update(sample: Sample, stage: str) -> float:
    spent = sample.stage_seconds_per_second.get(stage, 0)
    return spent / sample.learners / sample.updates_made_per_second


def _update_seconds(sample: Sample) -> float:
    if _is_learner_full(sample):
        return 1 / sample.updates_made_per_second
    return max(_seconds_per_update(sample, "learner_update"), sample.device_update_seconds)


def fit_costs(samples: Sequence[Sample]) -> Costs:
    """Fits the costs to samples that differ only in their counts and their repeat."""
    terms = [_terms_of(sample) for sample in samples]
    roles = dict.fromkeys(role for sample in samples for role in sample.usage)
    # Free-running actors never idle. On crowded cores their steps cost more, and a fit would take
    # that for a standing cost, with which a few dozen actors would leave no time for any step.
    terms_of_role = _CPU_TERMS | (
        {"actor": ("steps",)} if samples[0].mode == "free-running" else {}
    )
    cpu_cores = {
        role: Linear.fit(
            terms_of_role.get(role, ("always",)),
            terms,
            [sample.used("cpu_cores", role) or 0 for sample in samples],
        )
        for role in roles
    }
    # The fewest actors queue least, at the cores, the shards and the inference server.
    fewest = min(sample.actors for sample in samples)
    quiet = [sample for sample in samples if sample.actors == fewest]
    step_seconds = median(_busy_actors(s) / s.steps_taken_per_second for s in quiet)
    compute = min(cpu_cores["actor"].prices["steps"], step_seconds)
    full = _fullest(samples)
    full_terms = [_terms_of(sample) for sample in full]
    return Costs(
        compute_seconds=compute,
        asleep_seconds=median(_asleep_seconds(sample, compute) for sample in quiet),
        cpu_cores=cpu_cores,
        network_bytes_per_second=Linear.fit(
            _NETWORK_TERMS, terms, [s.used("network_bytes_per_second") or 0 for s in samples]
        ),
        update_seconds=Linear.fit(
            ("batch_share", "exchanged_share", "other_learners"),
            full_terms,
            [_update_seconds(sample) for sample in full],
        ),
        draw_seconds=Linear.fit(
            ("always", "shards", "batch_share"),
            full_terms,
            [_seconds_per_update(sample, "learner_draw") for sample in full],
        ),
        actor_memory_bytes=fmean(
            (s.used("memory_bytes", "actor") or 0) / s.actors for s in samples
        ),
        example=samples[-1],
        measured=frozenset(map(counts_of, samples)),
    )
