"""Follows a run until an evaluation reaches the target score, and says what that took."""

from pathlib import Path
from typing import Any

import numpy as np

from paceline.reports.eval_file import read_marks
from paceline.studies.samples import TargetRun
from paceline.studies.setups import Setup
from paceline.studies.stopping import Stop
from paceline_actors.tasks import is_scored_by_success
from paceline_services.records.callbacks import Callback
from paceline_services.records.directory import RunDirectory, Status

_SECONDS_PER_HOUR = 3600


class TargetWatch(Callback):
    """Stops a run at the target score, which is a success rate on tasks that are scored by one."""

    def __init__(self, target_score: float) -> None:
        self.run_stop = Stop()
        self._target_score = target_score
        self._wall_seconds, self._cpu_seconds = [0.0], [0.0]

    def on_start(self, path: Path, settings: dict[str, Any]) -> None:
        self._directory = RunDirectory(path)
        self._is_by_success = is_scored_by_success(settings["task"])

    def on_evaluation(self, scores: dict[str, Any]) -> None:
        if scores["eval_success" if self._is_by_success else "eval_return"] >= self._target_score:
            self.run_stop.finish()

    def on_status(self, status: Status) -> None:
        self._wall_seconds.append(status["wall_seconds"])
        self._cpu_seconds.append(sum(own["cpu_seconds"] for own in status["usage"].values()))

    def outcome(self, setup: Setup, actors: int, repeat: int) -> TargetRun:
        """Returns the costs up to when the weights were taken, which is before they were scored."""
        marks = read_marks(self._directory.eval_csv, self._is_by_success)
        scores = [(m.success or 0) if self._is_by_success else m.episode_return for m in marks]
        reaching = [
            m for m, score in zip(marks, scores, strict=True) if score >= self._target_score
        ]
        mark = reaching[0] if reaching else marks[-1]
        cpu_seconds = float(np.interp(mark.wall_seconds, self._wall_seconds, self._cpu_seconds))
        return TargetRun(
            *(setup.mode, setup.shards, setup.varied, actors, repeat),
            reached=bool(reaching),
            seconds=mark.wall_seconds,
            frames=mark.frame,
            core_hours=cpu_seconds / _SECONDS_PER_HOUR,
            best_score=max(scores),
        )
