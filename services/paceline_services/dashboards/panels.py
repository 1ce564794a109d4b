"""The one definition of the graphs, for Grafana's dashboards and for Prometheus's own page."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlencode


@dataclass(frozen=True)
class Panel:
    title: str
    query: str
    unit: str = "short"
    legend: str = ""  # The labels that tell one run's lines apart.
    main: bool = False  # Also in the first link that `paceline monitor` prints.
    # The horizontal axis: "time", a label that holds numbers, or "variant" for a bar each.
    against: str = "time"
    line: str = "run"  # The label that names each line.
    description: str = ""


_by_variant = partial(Panel, line="variant")


def _quantiles(title: str, histogram: str, unit: str) -> list[Panel]:
    panels = []
    for share, name in ((0.5, "median"), (0.99, "99th percentile")):
        query = f"histogram_quantile({share}, rate(paceline_{histogram}_bucket[1m]))"
        whole = query if unit == "s" else f"ceil({query})"
        panels.append(Panel(f"{title}, {name}", whole, unit))
    return panels


def _against_actors(title: str, rate: str, unit: str = "short") -> Panel:
    query = f"avg by (variant, actors) (avg_over_time(paceline:{rate}:steady_rate[$__range]))"
    about = "The mean while a run held each number of actors, after warm-up, over its repeats."
    return _by_variant(f"{title}, against actors", query, unit, against="actors", description=about)


_LAG = "rate(paceline_policy_lag_updates_total[1m]) / (rate(paceline_steps_total[1m]) > 0)"
DASHBOARDS = {
    "learning": (
        "Learning progress",
        [
            Panel("Evaluation return", "paceline_eval_return", main=True),
            Panel("Training return", "paceline_train_return", main=True),
            Panel("Evaluation success", "paceline_eval_success_ratio", "percentunit"),
            Panel("Training success", "paceline_train_success_ratio", "percentunit"),
            Panel("Losses", "paceline_loss", legend="{{loss}}", main=True),
            Panel("Q value", "paceline_q_value"),
            Panel("Feature rank", "paceline_feature_rank"),
            Panel("Gradient norm", "paceline_gradient_norm"),
            Panel("Progress", "paceline_progress_frames / paceline_target_frames", "percentunit"),
        ],
    ),
    "throughput": (
        "Throughput",
        [
            Panel("Frames a second", "rate(paceline_frames_total[1m])", main=True),
            Panel("Updates a second", "rate(paceline_updates_total[1m])", main=True),
            Panel("Actors", "paceline_actors", main=True),
            Panel(
                "Frames a second for each actor",
                "rate(paceline_frames_total[1m]) / paceline_actors",
            ),
            Panel("Limiting stage", "paceline_bottleneck", legend="{{stage}}", main=True),
            Panel("GPU load", "paceline_gpu_busy_ratio", "percentunit"),
            Panel("Samples per insert", "paceline_samples_per_insert", main=True),
            Panel("Actors' lead, in steps", "paceline_pacing_lead_steps"),
            Panel("Policy lag, in updates", _LAG, main=True),
            Panel(
                "Seconds a second in each stage",
                "rate(paceline_stage_seconds_total[1m])",
                legend="{{role}} {{stage}}",
            ),
        ],
    ),
    "latency": (
        "Latency and policy lag",
        [
            *_quantiles("Insert", "insert_seconds", "s"),
            *_quantiles("Draw", "draw_seconds", "s"),
            *_quantiles("Weight delivery", "weight_delivery_seconds", "s"),
            *_quantiles("Policy lag in updates", "policy_lag_updates", "short"),
        ],
    ),
    "health": (
        "Health",
        [
            Panel("Restarts", "paceline_restarts_total", legend="{{role}}"),
            Panel("Steps lost", "paceline_steps_lost_total"),
            Panel(
                "Replay fill",
                "paceline_replay_steps / ignoring(shard) group_left paceline_replay_capacity_steps",
                "percentunit",
                "shard {{shard}}",
            ),
            Panel("Replay memory", "paceline_replay_bytes", "bytes", "shard {{shard}}"),
            Panel(
                "Sample age, in steps", "paceline_replay_sample_age_steps", legend="shard {{shard}}"
            ),
            Panel(
                "Stale priorities a second",
                "rate(paceline_replay_stale_updates_total[1m])",
                legend="shard {{shard}}",
            ),
            Panel("Cores in use", "rate(paceline_role_cpu_seconds_total[1m])", legend="{{role}}"),
            Panel("Memory", "paceline_role_memory_bytes", "bytes", "{{role}}"),
            Panel("Sent", "rate(paceline_role_network_bytes_total[1m])", "Bps", "{{role}}"),
            Panel("GPU memory", "paceline_process_gpu_memory_bytes", "bytes"),
        ],
    ),
    "methods": (
        "Methods compared",
        [
            _by_variant(
                "Evaluation return, against frames",
                "avg by (variant, mark) (paceline_experiment_return)",
                against="mark",
                description="The mean of the seeds that have reached each mark. For runs on "
                "datasets, the axis counts updates.",
            ),
            _by_variant(
                "Final return, mean of the finished seeds",
                "avg by (variant) (paceline_final_return)",
                against="variant",
                description="These means have no intervals. Use `paceline report` for a verdict.",
            ),
            _by_variant(
                "Final success, mean of the finished seeds",
                "avg by (variant) (paceline_final_success_ratio)",
                "percentunit",
                against="variant",
            ),
            Panel("Runs", "sum by (state) (paceline_experiment_runs)", line="state"),
            _by_variant(
                "Training return of the live runs", "avg by (variant) (paceline_train_return)"
            ),
            _by_variant(
                "Frames a second of a live run",
                "avg by (variant) (rate(paceline_frames_total[1m]))",
            ),
        ],
    ),
    "scaling": (
        "Throughput against actors",
        [
            _against_actors("Frames a second", "frames"),
            _against_actors("Frames a second for each actor", "frames_per_actor"),
            _against_actors("Updates a second", "updates"),
            _against_actors("Cores in use", "cpu_seconds"),
            _against_actors("Bytes sent", "network_bytes", "Bps"),
            _by_variant("Actors of the live runs", "max by (variant) (paceline_actors)"),
        ],
    ),
}
PANELS = [panel for _, panels in DASHBOARDS.values() for panel in panels]
LINKS = {
    "Graphs": [panel for panel in PANELS if panel.main],
    "Latency": DASHBOARDS["latency"][1],
    # As a table, the curves would have a row for every mark of every variant.
    "Methods": [panel for panel in DASHBOARDS["methods"][1] if panel.against != "mark"],
    "Scaling": DASHBOARDS["scaling"][1],
}


def plain_query(panel: Panel) -> str:
    """Returns the panel's query for Prometheus itself, with a day in place of Grafana's range."""
    return panel.query.replace("$__range", "1d")


def graph_query_string(panels: Sequence[Panel]) -> str:
    """Opens the panels. Both of Prometheus's pages, the classic and the current, read it.

    They draw only against time, so the other panels open as tables.
    """
    fields: dict[str, str] = {}
    for index, panel in enumerate(panels):
        fields |= {
            f"g{index}.expr": plain_query(panel),
            f"g{index}.tab": "0" if panel.against == "time" else "1",
            f"g{index}.range_input": "15m",
        }
    return urlencode(fields)
