"""The plots of a run's training. Every run draws them as it ends, so they are kept cheap."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paceline.diagnosis.checks.values import REAL_RETURNS
from paceline.diagnosis.history import History, Series
from paceline.reports.curves import Line, Panel, screen_figure
from paceline_services.records.agent_view import agent_view_path

_MOST_POINTS = 300
_MOST_LOSS_PANELS = 20  # Any further losses share the last.
_LOG_ABOVE_RATIO = 100


def _labels_by_title(run: History) -> dict[str, dict[str, str]]:
    """Returns the label of each metric that a panel may show, by the panel's title."""
    losses = run.names("loss/")
    alone, rest = losses[: _MOST_LOSS_PANELS - 1], losses[_MOST_LOSS_PANELS - 1 :]
    norms = {f"gradient_norm/{name}": name for name in run.names("gradient_norm/")}
    returns = {name: f"return, {where}" for name, where in REAL_RETURNS.items()}
    action_shares = {
        "Share of saturated actions": "saturated_action_share",
        "Share of the commonest action": "commonest_action_share",
    }
    return {
        **{f"Loss: {name}": {f"loss/{name}": "", f"chance/{name}": "chance"} for name in alone},
        "Other losses": {f"loss/{name}": name for name in rest},
        "Value and discounted return": {"q_value": "value"} | returns,
        "Gradient norm": norms or {"gradient_norm": "agent"},
        **{t: {n: "stored states", f"eval_{n}": "evaluation"} for t, n in action_shares.items()},
        "Share of dormant units": {
            "dormant_share": "all",
            "worst_layer_dormant_share": "worst layer",
        },
        "Feature rank": {"feature_rank": "rank", "feature_rank_limit": "possible"},
        "Policy lag, in updates": {"policy_lag_updates": ""},
    }


def _thinned(series: Series) -> Series:
    """Averages neighbouring rows of a long run, so that a line has a bounded number of points."""
    starts = np.arange(0, len(series.values), -(-len(series.values) // _MOST_POINTS))
    counts = np.diff(starts, append=len(series.values))
    return Series(*(np.add.reduceat(column, starts) / counts for column in series))


def _panels(run: History) -> Iterator[Panel]:
    for title, labels in _labels_by_title(run).items():
        if lines := [Line(labels[n], *_thinned(run.series[n])) for n in labels if n in run.series]:
            y, panel = (
                np.hstack([line.y for line in lines]),
                Panel(title, run.result.unit, "", lines),
            )
            if title.startswith("Share"):
                yield replace(panel, y_scale="percent")
            elif title.startswith(("Feature", "Policy")):
                yield replace(panel, y_scale="from zero")
            else:
                yield (
                    replace(panel, y_scale="log")
                    if 0 < _LOG_ABOVE_RATIO * y.min() < y.max()
                    else panel
                )


def training_plots(run: History) -> dict[str, tuple[str, bytes]]:
    """Returns the caption and the PNG of each plot that the run has the records for, by name."""
    plots = {}
    if panels := list(_panels(run)):
        caption = f"What the learner and the actors measured, against {run.result.unit}."
        plots["training-metrics"] = caption, screen_figure(panels).png()
    if (view := agent_view_path(run.directory)).is_file():
        caption = (
            "What the agent sees: the newest frames of stored states, and their augmentations."
        )
        plots["training-inputs"] = caption, view.read_bytes()
    return plots
