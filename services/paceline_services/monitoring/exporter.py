"""A run's one `/metrics` endpoint. Each scrape gets a whole, fresh picture, so the series of a
worker that is gone are gone too."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.core import HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from paceline_base.errors import InputError
from paceline_replay.shard import ShardStats
from paceline_services.monitoring.metrics_server import MetricsServer
from paceline_services.monitoring.telemetry import Telemetry
from paceline_services.monitoring.usage import MOST_LISTED_PROCESSES, UsageTotals
from paceline_services.planning.config import MetricsConfig
from paceline_services.planning.plan import RunPlan

_MAX_LOSSES = 32  # A custom objective chooses the names.
_RESTARTED_ROLES = ("actor", "shard", "learner", "evaluator", "store", "redis")
_STAGES = ("actors", "replay", "learner", "evaluator")

_FROM_STATUS = {
    "progress_frames": ("frames", "Frames stored so far. It goes back if a shard is lost."),
    "target_frames": ("total_frames", "Frames that the run will collect."),
    "eval_return": ("eval_return", "Mean return at the last evaluation."),
    "eval_success_ratio": ("eval_success", "Success rate at the last evaluation."),
    "train_return": ("train_return", "Mean return of the actors' last 20 episodes."),
    "train_success_ratio": ("train_success", "Success rate of the actors' last 20 episodes."),
    "samples_per_insert": ("samples_per_insert", "The replay ratio achieved after warm-up."),
    "target_samples_per_insert": ("target_samples_per_insert", "Absent when free-running."),
    "actors": ("actors_running", "Actors that are up."),
}
_FROM_LEARNER = {
    "q_value": "Mean value of the sampled actions.",
    "gradient_norm": "Of the critic's or Rainbow's step, before clipping.",
    "feature_rank": "Singular values above 0.01 of the representation.",
    "feature_similarity": "Mean cosine between the representations of two states.",
    "priority_lag_updates": "Earlier updates whose priorities a batch's draw lacked, on average.",
    "dormant_ratio": "DrM: the share of the actor's units that are dormant.",
    "exploration_std": "DrM: the deviation of its action noise.",
}
_FROM_SHARDS = {
    "replay_steps": ("steps_held", "Steps held."),
    "replay_bytes": ("bytes_held", "Memory held, with the index."),
    "replay_sample_age_steps": ("sample_age_steps", "Mean age of the last draw, in this shard."),
    "replay_stale_updates_total": ("stale_updates", "Priorities that came after an eviction."),
}
_HISTOGRAMS = {
    "insert_seconds": "Time for an actor's call that delivers chunks to a shard.",
    "draw_seconds": "Time for the learner's draw of one or more batches.",
    "weight_delivery_seconds": "Time from the learner's copy of the weights to an actor's load.",
    "policy_lag_updates": "Age of the weights that chose each step's action.",
}
_POOLED = {"index": "others", "node": "others"}


def metric_family(name: str, text: str, samples: Iterable[tuple[dict[str, Any], Any]]) -> Metric:
    """Returns a gauge, or a counter if the name ends in `_total`. None is no sample."""
    stem = name.removesuffix("_total")
    if stem in _HISTOGRAMS:  # A counter's family would have the same name as that histogram's.
        family = Metric(f"paceline_{name}", text, "unknown")
    else:
        family = Metric(f"paceline_{stem}", text, "gauge" if stem == name else "counter")
    for labels, value in samples:
        if value is not None:
            family.add_sample(f"paceline_{name}", {k: str(v) for k, v in labels.items()}, value)
    return family


def describe_run(
    plan: RunPlan, status: Mapping[str, Any], telemetry: Telemetry, shards: Sequence[ShardStats]
) -> Iterator[Metric]:
    config = plan.config
    facts = {"task": plan.tasks_text, "agent": config.agent.name, "aux": config.aux.name}
    facts |= {"preset": config.preset, "pacing": status["pacing"]}
    yield metric_family("run_info", "What the run is.", [(facts, 1)])
    plain = {name: (status[key], text) for name, (key, text) in _FROM_STATUS.items()}
    plain |= {name: (telemetry.latest.get(name), text) for name, text in _FROM_LEARNER.items()}
    plain |= {
        "frames_total": (telemetry.steps * config.env.action_repeat, "Frames simulated."),
        "steps_total": (telemetry.steps, "Agent steps taken."),
        "updates_total": (telemetry.updates, "Updates made, repeated ones included."),
        "policy_lag_updates_total": (
            telemetry.lag_updates,
            "Age of the weights, summed over steps.",
        ),
        "policy_lag_limit_updates": (config.weights.max_lag_updates, "Actors pause beyond it."),
        "gpu_busy_ratio": (telemetry.usage.gpu_busy, "Share of the time that a GPU ran kernels."),
        "steps_lost_total": (status["steps_lost"], "Steps taken that replay does not have."),
        "pacing_slack_steps": (plan.pace.slack_steps, "How far actors may lead the learner."),
        "pacing_lead_steps": (_lead_steps(plan, status), "How far actors lead the learner."),
        "replay_capacity_steps": (plan.shard_layout.capacity_steps, "Of each shard."),
    }
    for name, (value, text) in plain.items():
        yield metric_family(name, text, [({}, value)])
    for name, (field, text) in _FROM_SHARDS.items():
        yield metric_family(
            name, text, (({"shard": i}, getattr(s, field)) for i, s in enumerate(shards))
        )

    losses = [(k.removeprefix("loss/"), v) for k, v in telemetry.latest.items() if "loss/" in k]
    yield metric_family(
        "loss", "Each loss, weighted.", (({"loss": k}, v) for k, v in losses[:_MAX_LOSSES])
    )
    yield metric_family(
        "stage_seconds_total",
        "Time in each stage, summed over the workers of a role.",
        (
            (dict(zip(("role", "stage"), stage.split("_", 1), strict=True)), seconds)
            for stage, seconds in telemetry.stage_seconds.items()
        ),
    )
    limits = (({"stage": stage}, int(status["bottleneck"] == stage)) for stage in _STAGES)
    yield metric_family("bottleneck", "1 for the stage that limits the run.", limits)
    restarts = (({"role": r}, status["restarts_by_role"].get(r, 0)) for r in _RESTARTED_ROLES)
    yield metric_family("restarts_total", "Workers replaced.", restarts)
    yield from usage_families(telemetry.usage)
    for name, histogram in telemetry.histograms.describe().items():
        bounds = [*map(floatToGoString, histogram["bounds"]), "+Inf"]
        buckets = list(zip(bounds, accumulate(histogram["counts"]), strict=True))
        yield HistogramMetricFamily(
            f"paceline_{name}", _HISTOGRAMS[name], buckets, histogram["sum"]
        )


def usage_families(usage: UsageTotals) -> Iterator[Metric]:
    """A role's first processes have series of their own, and all its others share one."""
    listed, pooled_memory_bytes = [], Counter[str]()
    for (role, number, node), process in usage.processes.items():
        if number < MOST_LISTED_PROCESSES:
            listed.append(({"role": role, "index": number, "node": node}, process))
        else:
            pooled_memory_bytes[role] += process.memory_bytes
    pooled_cpu_seconds = {role: usage.pooled_cpu_seconds[role] for role in pooled_memory_bytes}
    for name, field, pooled, text in (
        ("cpu_seconds_total", "cpu_seconds", pooled_cpu_seconds, "CPU time of each process."),
        ("memory_bytes", "memory_bytes", pooled_memory_bytes, "Resident memory of each process."),
        ("gpu_memory_bytes", "gpu_memory_bytes", {}, "GPU memory reserved by the learner."),
    ):
        samples = [(labels, getattr(process, field)) for labels, process in listed]
        samples += [({"role": role, **_POOLED}, value) for role, value in pooled.items()]
        yield metric_family(f"process_{name}", text, samples)
    for name, by_role, text in (
        ("cpu_seconds_total", usage.cpu_seconds, "CPU time, with that of replaced processes."),
        ("memory_bytes", usage.memory_bytes, "Resident memory, summed over processes."),
        ("network_bytes_total", usage.network_bytes, "Payloads sent to other processes."),
    ):
        yield metric_family(
            f"role_{name}", text, (({"role": r}, value) for r, value in by_role.items())
        )


def _lead_steps(plan: RunPlan, status: Mapping[str, Any]) -> int | None:
    if plan.pace.updates_per_step is None:
        return None
    stored = status["steps_stored"]
    return stored - min(plan.pace.step_of_update(status["updates"], stored), stored)


class Exporter(Collector):
    def __init__(self, config: MetricsConfig) -> None:
        self.families: list[Metric] = []
        registry = CollectorRegistry()
        registry.register(self)
        try:
            self._server = MetricsServer(config.host, config.port, registry)
        except OSError as error:
            raise InputError(
                f"Cannot serve metrics on {config.host}:{config.port}: {error.strerror}. "
                "Use metrics.port=0 for a free port."
            ) from error
        host = {"0.0.0.0": "127.0.0.1"}.get(config.host, config.host)
        self.url = f"http://{host}:{self._server.server_address[1]}/metrics"

    def collect(self) -> list[Metric]:
        return self.families

    def close(self) -> None:
        self._server.close()
