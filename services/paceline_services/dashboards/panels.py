"""The one definition of the graphs, for Grafana's dashboards and for Prometheus's own page."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode


@dataclass(frozen=True)
class Panel:
    title: str
    query: str
    unit: str = "short"
    legend: str = ""
    main: bool = False  # Also in the link that `paceline monitor` prints.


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
        "Throughput and scaling",
        [
            Panel("Frames a second", "rate(paceline_frames_total[1m])", main=True),
            Panel("Updates a second", "rate(paceline_updates_total[1m])", main=True),
            Panel("Actors", "paceline_actors", main=True),
            Panel(
                "Frames a second for each actor",
                "rate(paceline_frames_total[1m]) / paceline_actors",
            ),
            Panel("Limiting stage", "paceline_bottleneck", legend="{{stage}}", main=True),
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
            Panel(
                "Cores in use",
                "sum by (run, node, role) (rate(paceline_process_cpu_seconds_total[1m]))",
                legend="{{node}} {{role}}",
            ),
            Panel(
                "Memory",
                "sum by (run, node, role) (paceline_process_memory_bytes)",
                "bytes",
                "{{node}} {{role}}",
            ),
            Panel("GPU memory", "paceline_process_gpu_memory_bytes", "bytes"),
        ],
    ),
}
PANELS = [panel for _, panels in DASHBOARDS.values() for panel in panels]


def graph_query_string() -> str:
    """Opens the main panels. Both of Prometheus's pages, the classic and the current, read it."""
    fields: dict[str, str] = {}
    for index, panel in enumerate(panel for panel in PANELS if panel.main):
        fields |= {
            f"g{index}.expr": panel.query,
            f"g{index}.tab": "0",
            f"g{index}.range_input": "15m",
        }
    return urlencode(fields)


def grafana_dashboard(name: str) -> dict[str, Any]:
    title, panels = DASHBOARDS[name]
    return {
        "uid": f"paceline-{name}",
        "title": f"Paceline: {title}",
        "tags": ["paceline"],
        "schemaVersion": 39,
        "refresh": "10s",
        "time": {"from": "now-1h", "to": "now"},
        "panels": [
            {
                "id": index + 1,
                "type": "timeseries",
                "title": panel.title,
                "datasource": {"type": "prometheus", "uid": "paceline"},
                "gridPos": {"x": index % 3 * 8, "y": index // 3 * 8, "w": 8, "h": 8},
                "fieldConfig": {"defaults": {"unit": panel.unit}, "overrides": []},
                "targets": [
                    {
                        "refId": "A",
                        "expr": panel.query,
                        "legendFormat": f"{{{{run}}}} {panel.legend}".strip(),
                    }
                ],
            }
            for index, panel in enumerate(panels)
        ],
    }
