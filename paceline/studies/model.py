"""Predicts a run's rate and bottleneck from its stages' costs, and checks such predictions."""

import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median, mode

import numpy as np
from scipy.optimize import brentq

from paceline.studies.costs import (
    FARTHEST_MULTIPLE,
    USABLE_CORE_SHARE,
    Costs,
    Counts,
    cores_left,
    counts_of,
    fit_costs,
    steps_on_shared_cores,
    terms_at,
)
from paceline.studies.samples import Sample
from paceline_actors.config import MOST_ACTORS

TARGET_ERROR = 0.15
_CORES_LIMIT_SHARE = 0.8  # Actors that get less than this of their own speed lack cores.
_SHARD_LOAD = 0.8  # Of a core. A fuller shard makes its callers queue.
_LEAST_INSERT_SHARE = 0.1  # Of a process whose other work alone would fill it.
_ENOUGH_SHARE = 0.95  # Of the best rate. More processes than reach it are not recommended.
_ACTOR_CHOICES = sorted({round(n) for n in np.geomspace(1, MOST_ACTORS, 120).tolist()})


@dataclass(frozen=True)
class Prediction:
    """What the model expects of one workload at some counts. None of it was measured.

    Attributes:
        workload: The mode and the varied settings, other than the counts.
        cores: The cores of the machine or cluster.
        bottleneck: `actors`, `cores`, `learner`, `replay`, `inference` or `store`.
        cpu_cores: The cores that the run uses.
        times_measured_actors: The actors, as a multiple of the most that were measured.
    """

    workload: str
    actors: int
    shards: int
    learners: int
    cores: float
    frames_per_second: float
    updates_per_second: float
    bottleneck: str
    cpu_cores: float
    shard_cpu_cores: float
    actor_memory_bytes: float
    network_bytes_per_second: float
    times_measured_actors: float


@dataclass(frozen=True)
class Check:
    """A measured point, beside its prediction by a model that was fitted without it."""

    prediction: Prediction
    frames_per_second: float
    bottleneck: str

    @property
    def error(self) -> float:
        """The predicted rate's difference from the measured one, as a share of that."""
        return self.prediction.frames_per_second / self.frames_per_second - 1


def by_workload(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    """Groups the samples that share their costs. Those without a CPU time are left out."""
    groups = defaultdict(list)
    for sample in sorted(samples, key=lambda sample: sample.setup.order):
        if sample.usage:
            groups[sample.setup.workload].append(sample)
    return dict(groups)


def _updates_at(costs: Costs, counts: Counts, steps: float) -> float:
    if ratio := costs.example.updates_per_step:
        return steps * ratio
    terms = terms_at(counts)
    return 1 / max(costs.update_seconds.at(terms), costs.draw_seconds.at(terms))


def _role_capacity(costs: Costs, counts: Counts, role: str, processes: int) -> float:
    """Returns the steps a second that fill a role whose processes can each use one core."""
    if role not in costs.cpu_cores:
        return math.inf
    idle, at_one_step = (
        costs.cpu_cores[role].at(terms_at(counts, steps, _updates_at(costs, counts, steps)))
        for steps in (0, 1)
    )
    room = max(processes - idle, _LEAST_INSERT_SHARE * processes)
    return room / (at_one_step - idle) if at_one_step > idle else math.inf


def _capacities(costs: Costs, counts: Counts) -> dict[str, float]:
    """Returns the most steps a second that each stage can pass, given all the cores it wants."""
    capacities = {
        "actors": counts.actors / (costs.compute_seconds + costs.asleep_seconds),
        "replay": _role_capacity(costs, counts, "shard", counts.shards),
        "inference": _role_capacity(costs, counts, "inference", 1),
        "store": _role_capacity(costs, counts, "store", 1),
    }
    if ratio := costs.example.updates_per_step:
        terms = terms_at(counts)
        capacities["learner"] = 1 / (ratio * costs.update_seconds.at(terms))
        if draw_seconds := costs.draw_seconds.at(terms):
            capacities["replay"] = min(capacities["replay"], 1 / (ratio * draw_seconds))
    return capacities


def _steps_within_cores(costs: Costs, counts: Counts, cores: float, most_steps: float) -> float:
    """Returns the rate at which the actors keep up on the cores that the other roles then leave."""

    def spare_steps(steps: float) -> float:
        used = costs.cores_by_role(counts, steps, _updates_at(costs, counts, steps))
        left = cores_left(cores, sum(used.values()) - costs.compute_seconds * steps)
        step = costs.compute_seconds, costs.asleep_seconds
        return steps_on_shared_cores(counts.actors, left, *step) - steps

    if math.isinf(cores) or spare_steps(most_steps) >= 0:
        return most_steps
    return brentq(spare_steps, 0, most_steps, rtol=1e-6)


def predict_at(costs: Costs, counts: Counts, cores: float) -> Prediction:
    capacities = _capacities(costs, counts)
    bottleneck = min(capacities, key=capacities.__getitem__)
    steps = _steps_within_cores(costs, counts, cores, capacities[bottleneck])
    if steps < capacities[bottleneck]:
        bottleneck = "cores" if steps < _CORES_LIMIT_SHARE * capacities["actors"] else "actors"
    updates = _updates_at(costs, counts, steps)
    used = costs.cores_by_role(counts, steps, updates)
    return Prediction(
        costs.example.setup.workload,
        *counts,
        cores=cores,
        frames_per_second=steps * costs.example.frames_per_step,
        updates_per_second=updates,
        bottleneck=bottleneck,
        cpu_cores=min(sum(used.values()), cores),
        shard_cpu_cores=used["shard"],
        actor_memory_bytes=counts.actors * costs.actor_memory_bytes,
        network_bytes_per_second=costs.network_bytes_per_second.at(
            terms_at(counts, steps, updates)
        ),
        times_measured_actors=counts.actors / max(known.actors for known in costs.measured),
    )


def _with_enough_shards(
    costs: Costs, actors: int, learners: int, cores: float, most_shards: int = sys.maxsize
) -> Prediction:
    """Adds shards until none is nearly full, or until more of them make the run no faster."""
    fewest = 1 if costs.knows("shard", 1) else min(costs.measured_numbers("shard"))
    found = predict_at(costs, Counts(actors, fewest, learners), cores)
    while found.shard_cpu_cores > _SHARD_LOAD * found.shards and found.shards < most_shards:
        shards = min(math.ceil(found.shard_cpu_cores / _SHARD_LOAD), most_shards)
        more = predict_at(costs, Counts(actors, shards, learners), cores)
        is_lighter = more.shard_cpu_cores / shards < _SHARD_LOAD
        if more.frames_per_second <= found.frames_per_second and not is_lighter:
            break
        found = more
    return found


def provision(costs: Costs, actors: int, learners: int) -> Prediction:
    """Predicts a run that has as many shards and cores as its actors can keep busy."""
    found = _with_enough_shards(costs, actors, learners, math.inf)
    return replace(found, cores=math.ceil(found.cpu_cores / USABLE_CORE_SHARE))


def _learner_choices(costs: Costs, cores: int, gpus: int) -> list[int]:
    example = costs.example
    room = cores // example.learner_threads if example.device == "cpu" else gpus
    fitting = [
        count
        for count in range(1, min(room, example.batch_size) + 1)
        if example.batch_size % count == 0 and costs.knows("learner", count)
    ]
    return fitting or [min(counts.learners for counts in costs.measured)]


def recommend(costs: Costs, cores: int, gpus: int) -> Prediction:
    """Returns the fewest processes that get within 5% of the best rate on this machine.

    Frames come first. Of counts that are as good in those, updates decide, as they do when actors
    never wait for the learner. Only numbers of shards and learners that `costs` knows are weighed.
    """
    shards = costs.measured_numbers("shard")
    most_shards = max(shards) * (FARTHEST_MULTIPLE if len(shards) > 1 else 1)
    choices = [
        _with_enough_shards(costs, actors, learners, cores, most_shards)
        for learners in _learner_choices(costs, cores, gpus)
        for actors in _ACTOR_CHOICES
    ]
    for rate in ["frames_per_second"] + ["updates_per_second"] * (costs.example.mode != "fixed"):
        best = max(getattr(choice, rate) for choice in choices)
        choices = [choice for choice in choices if getattr(choice, rate) >= _ENOUGH_SHARE * best]
    return min(choices, key=lambda choice: (choice.learners, choice.actors))


def check_by_leaving_out(samples: Sequence[Sample]) -> list[Check]:
    """Predicts each point of one workload from the others, with all of its own repeats left out."""
    checks = []
    for counts in sorted(set(map(counts_of, samples))):
        own = [sample for sample in samples if counts_of(sample) == counts]
        others = [sample for sample in samples if counts_of(sample) != counts]
        if others and (costs := fit_costs(others)).knows("learner", counts.learners):
            rate = median(sample.frames_per_second for sample in own)
            limit = mode(sample.bottleneck for sample in own)
            checks.append(Check(predict_at(costs, counts, own[0].cores), rate, limit))
    return checks
