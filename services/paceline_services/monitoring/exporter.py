"""A run's one `/metrics` endpoint. Each scrape gets a whole, fresh picture, so the series of a
worker that is gone are gone too."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from paceline_base.errors import InputError
from paceline_replay.shard import ShardStats
from paceline_services.monitoring.telemetry import Telemetry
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


def _family(name: str, text: str, samples: Iterable[tuple[dict[str, Any], Any]]) -> Metric:
    kind = "counter" if name.endswith("_total") else "gauge"
    family = Metric(f"paceline_{name}".removesuffix("_total"), text, kind)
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
    yield _family("run_info", "What the run is.", [(facts, 1)])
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
        "steps_lost_total": (status["steps_lost"], "Steps taken that replay does not have."),
        "pacing_slack_steps": (plan.pace.slack_steps, "How far actors may lead the learner."),
        "pacing_lead_steps": (_lead_steps(plan, status), "How far actors lead the learner."),
        "replay_capacity_steps": (plan.shard_layout.capacity_steps, "Of each shard."),
    }
    for name, (value, text) in plain.items():
        yield _family(name, text, [({}, value)])
    for name, (field, text) in _FROM_SHARDS.items():
        yield _family(name, text, (({"shard": i}, getattr(s, field)) for i, s in enumerate(shards)))

    losses = [(k.removeprefix("loss/"), v) for k, v in telemetry.latest.items() if "loss/" in k]
    yield _family(
        "loss", "Each loss, weighted.", (({"loss": k}, v) for k, v in losses[:_MAX_LOSSES])
    )
    yield _family(
        "stage_seconds_total",
        "Time in each stage, summed over the workers of a role.",
        (
            (dict(zip(("role", "stage"), stage.split("_", 1), strict=True)), seconds)
            for stage, seconds in telemetry.stage_seconds.items()
        ),
    )
    limits = (({"stage": stage}, int(status["bottleneck"] == stage)) for stage in _STAGES)
    yield _family("bottleneck", "1 for the stage that limits the run.", limits)
    restarts = (({"role": r}, status["restarts_by_role"].get(r, 0)) for r in _RESTARTED_ROLES)
    yield _family("restarts_total", "Workers replaced.", restarts)
    for name, field, text in (
        ("process_cpu_seconds_total", "cpu_seconds", "CPU time of each process."),
        ("process_memory_bytes", "memory_bytes", "Resident memory of each process."),
        ("process_gpu_memory_bytes", "gpu_memory_bytes", "GPU memory reserved by the learner."),
    ):
        usage = (
            ({"role": role, "index": index, "node": node}, getattr(process, field))
            for (role, index, node), process in telemetry.processes.items()
        )
        yield _family(name, text, usage)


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
            self._server, _ = start_http_server(config.port, config.host, registry)
        except OSError as error:
            raise InputError(
                f"Cannot serve metrics on {config.host}:{config.port}: {error.strerror}. "
                "Use metrics.port=0 for a free port."
            ) from error
        host = {"0.0.0.0": "127.0.0.1"}.get(config.host, config.host)
        self.url = f"http://{host}:{self._server.server_port}/metrics"

    def collect(self) -> list[Metric]:
        return self.families

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
