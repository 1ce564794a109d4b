"""`Run`: a run's folder, as Python and notebooks see it."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from paceline.runs.status_card import describe_briefly, status_card
from paceline_base.errors import InputError
from paceline_services.records.directory import RunDirectory
from paceline_services.records.metrics_log import read_metrics

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Columns = dict[str, np.ndarray]
_COUNTERS = ("frame", "updates")


def _columns(rows: list[dict[str, Any]], first_names: tuple[str, ...]) -> Columns:
    """Returns rows as columns of equal length, with NaN where a row lacks a value."""
    names = dict.fromkeys([*first_names, *(name for row in rows for name in row)])
    kinds = dict.fromkeys(_COUNTERS, int) | {"task": str}
    return {
        name: np.array([row.get(name, math.nan) for row in rows], kinds.get(name, float))
        for name in names
    }


class Run:
    """A run, whether it has ended or is live. It can stand wherever a run's path can.

    `train` returns one, and `Run(folder)` opens any other. Opening a run runs none of its code.

    Args:
        path: The run's folder.
        summary: The summary with which the run ended. By default it is read from the folder.

    Attributes:
        path: The run's folder.
    """

    def __init__(self, path: str | os.PathLike[str], summary: dict[str, Any] | None = None) -> None:
        self._directory, self._summary = RunDirectory(path), summary
        self.path: Path = self._directory.path
        if summary is None:
            self._directory.require_run()

    @property
    def summary(self) -> dict[str, Any]:
        """What `summary.json` holds, such as `eval_return`, or a live run's latest status.

        A `Run` that `train` returned keeps the summary with which that call ended.
        """
        return self._directory.read_status() if self._summary is None else self._summary

    def metrics(self) -> Columns:
        """Returns `metrics.jsonl` as a dictionary of columns, which `pandas.DataFrame` accepts.

        The columns are `frame`, `updates`, `loss/NAME` and the rest. A value is NaN where its row
        has none, as with a loss during warm-up. In a run on data, `frame` counts updates.
        """
        return _columns(read_metrics(self._directory.metrics), _COUNTERS)

    def evaluations(self) -> Columns:
        """Returns `eval.csv` as a dictionary of columns, which `pandas.DataFrame` accepts.

        Each row is an episode: its `frame`, `episode_return`, `success` (NaN if the task has no
        such thing) and `wall_seconds`, and its `task` if the run has several. In a run on data,
        `frame` counts updates. A task without a simulator has each mark's `held_out_loss` instead.
        """
        from paceline.reports.eval_file import COLUMNS, read_episodes

        if losses := self._directory.last_record().get("held_out_curve"):
            return _columns([{"frame": frame, "held_out_loss": loss} for frame, loss in losses], ())
        return _columns(read_episodes(self._directory.eval_csv), COLUMNS)

    def plot(self, *metrics: str) -> "Figure":
        """Returns a matplotlib figure of the run's evaluations and losses so far.

        Args:
            *metrics: Columns of `metrics()` to plot in their place, such as `"train_return"`.
        """
        from paceline.runs.run_plot import plot_run  # matplotlib is slow to import.

        return plot_run(self._directory.read_status(), self.evaluations(), self.metrics(), metrics)

    def __fspath__(self) -> str:
        return str(self.path)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and (self.path, self.summary) == (other.path, other.summary)

    def __repr__(self) -> str:
        with suppress(InputError):  # Its folder may have been removed.
            return f"<Run {str(self.path)!r}: {describe_briefly(self.summary)}>"
        return f"<Run {str(self.path)!r}>"

    def _repr_html_(self) -> str | None:
        with suppress(InputError):
            return status_card(self.path, self.summary)
        return None
