"""Prometheus's recording rules that label a run's rates with its number of actors."""

from typing import Any

_SCRAPES_IN_A_WINDOW = 3


def scaling_rules(scrape_seconds: int) -> dict[str, Any]:
    """A rate is recorded only if the run had one number of actors through its whole window, was
    past its warm-up, and had frames left to collect."""
    window = f"{_SCRAPES_IN_A_WINDOW * scrape_seconds}s"

    def rate(counter: str) -> str:
        return f"rate(paceline_{counter}_total[{window}])"

    conditions = [
        f"changes(paceline_actors[{window}]) == 0",
        f"paceline_actors == paceline_actors offset {window}",
        f"min_over_time(paceline_updates_total[{window}]) > 0",
        f"paceline_updates_total offset {window} > 0",
        "paceline_progress_frames < paceline_target_frames",
    ]
    steady_actors = " and ".join(["paceline_actors > 0", *conditions])
    with_actors = (
        f'* on (run) group_left (actors) count_values by (run) ("actors", {steady_actors})'
    )
    rates = {
        "frames": rate("frames"),
        "frames_per_actor": f"{rate('frames')} / paceline_actors",
        "updates": rate("updates"),
        "cpu_seconds": f"sum without (role) ({rate('role_cpu_seconds')})",
        "network_bytes": f"sum without (role) ({rate('role_network_bytes')})",
    }
    rules = [
        {"record": f"paceline:{name}:steady_rate", "expr": f"({query}) {with_actors}"}
        for name, query in rates.items()
    ]
    return {"groups": [{"name": "paceline_scaling", "rules": rules}]}
