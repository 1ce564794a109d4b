"""A system whose costs are known, and the samples that a study of it would take."""

import json
from dataclasses import dataclass, field

import numpy as np

from paceline.studies.record import Record
from paceline.studies.samples import Sample


def simulate_shared_cores(actors, cores, compute, asleep, steps=4000):
    """Plays actors out event by event, as the cores are shared equally among those that compute.

    Times are uniform around their means, where the model's formula derives from exponential ones.
    """
    rng, now = np.random.default_rng(0), 0.0
    is_computing, left = np.zeros(actors, bool), asleep * rng.uniform(0, 1, actors)
    for _ in range(2 * steps):
        speeds = np.where(is_computing, min(1, cores / max(is_computing.sum(), 1)), 1)
        actor = np.argmin(seconds := left / speeds)
        left, now = left - speeds * seconds[actor], now + seconds[actor]
        is_computing[actor] ^= True
        left[actor] = (compute if is_computing[actor] else asleep) * rng.uniform(0.2, 1.8)
    return steps / now


@dataclass
class KnownSystem:
    """Times are in seconds. A step is four frames, and a ratio of None is free-running."""

    ratio: float | None = None
    cores: int = 4096
    compute: float = 0.002
    asleep: float = 0.008
    shard_per_step: float = 1e-4
    shard_per_update: float = 2e-3
    update: float = 0.02
    exchange: float = 0.004
    noise: float = 0.0
    varied: dict = field(default_factory=dict)

    def __post_init__(self):
        self._rng = np.random.default_rng(1)

    def update_seconds(self, learners):
        return (self.update + self.exchange * (learners - 1)) / learners

    def rates(self, actors, shards=1, learners=1):
        """Returns steps and updates a second, and the stage that limits."""
        most_updates = 1 / self.update_seconds(learners)
        limits = {"actors": actors / (self.compute + self.asleep)}
        if self.ratio:
            limits["learner"] = most_updates / self.ratio
            limits["replay"] = shards / (self.shard_per_step + self.ratio * self.shard_per_update)
        else:
            limits["replay"] = (shards - most_updates * self.shard_per_update) / self.shard_per_step
        if actors > self.cores:
            left = 0.95 * self.cores - 0.3  # The other roles take about 0.3 cores.
            limits["actors"] = simulate_shared_cores(actors, left, self.compute, self.asleep)
        steps = limits[stage := min(limits, key=limits.get)]
        return steps, steps * self.ratio if self.ratio else most_updates, stage

    def sample(self, actors, shards=1, learners=1, repeat=0):
        steps, updates, stage = self.rates(actors, shards, learners)
        steps, updates = np.array([steps, updates]) * (1 + self.noise * self._rng.normal())
        stepping = actors if stage == "actors" else steps * (self.compute + self.asleep)
        shard = steps * self.shard_per_step + updates * self.shard_per_update
        cores = {"actor": steps * self.compute, "shard": shard, "learner": 0.001 * updates}
        usage = {
            role: {
                "cpu_cores": used * (1 + self.noise * self._rng.normal()),
                "memory_bytes": 2e8 * (actors if role == "actor" else 1),
                "network_bytes_per_second": 600 * steps * (role == "actor"),
            }
            for role, used in (cores | {"driver": 0.05}).items()
        }
        # The host only queues an update, unless the device is so far behind that it must wait.
        is_learner_full = stage == "learner" or not self.ratio
        stages = {"actor_step": stepping, "shard_serve": shard, "learner_draw": 0.001 * updates}
        stages["learner_update"] = learners * (1 if is_learner_full else 0.001 * updates)
        return Sample(
            *("fixed" if self.ratio else "free-running", shards, actors, repeat),
            *(4 * steps, updates, 3.0, stage, self.cores, 1, stages),
            varied=self.varied | ({"learner.count": learners} if learners > 1 else {}),
            learners=learners,
            settled=True,
            steps_taken_per_second=steps,
            updates_made_per_second=updates,
            usage=usage,
            quantiles={"insert_seconds_p50": 0.001, "insert_seconds_p99": 0.002 * actors},
            device="cuda",
            gpu_busy=updates * self.update_seconds(learners),
            device_update_seconds=self.update_seconds(learners),
            frames_per_step=4,
            updates_per_step=self.ratio,
            batch_size=256,
        )


def stored_study(folder, samples, target_runs=(), target_score=None):
    keys = list(samples[0].varied)
    identity = {"task": "atari:Pong", "settings": {}, "seconds": [1, 2], "varied": keys}
    identity = json.loads(json.dumps(identity | {"target_score": target_score}))
    record = Record(folder, identity, keys, samples=samples, target_runs=list(target_runs))
    record.write()
    return record
