"""Snapshots waiting to be scored, and the scores so far."""

import csv
import io
from dataclasses import astuple, dataclass
from statistics import fmean
from typing import Any, NamedTuple

from replay.pacing import NO_MARK
from services.acting.evaluator import Scores
from services.planning.plan import RunPlan
from services.records.directory import RunDirectory
from services.records.policy_file import SavedPolicy, write_policy
from services.system.files import write_atomically
from services.weights.blob import decode_weights


@dataclass(frozen=True)
class Snapshot:
    mark_step: int
    frame: int  # Frames stored when these weights were taken.
    wall_seconds: float
    blob: bytes


class EvalRow(NamedTuple):
    frame: int
    episode_return: float
    success: int | None
    wall_seconds: float


class Evaluations:
    def __init__(
        self, plan: RunPlan, directory: RunDirectory, state: dict[str, Any] | None
    ) -> None:
        self._plan = plan
        self._directory = directory
        self.last_mark: int = state["last_mark"] if state else NO_MARK
        self.pending = [Snapshot(*fields) for fields in state["pending"]] if state else []
        self.rows = [EvalRow(*fields) for fields in state["rows"]] if state else []
        self._scored = Snapshot(*state["scored"]) if state and state["scored"] else None
        self._write()

    def state(self) -> dict[str, Any]:
        return {
            "last_mark": self.last_mark,
            "pending": [astuple(snapshot) for snapshot in self.pending],
            "rows": list(self.rows),
            "scored": astuple(self._scored) if self._scored else None,
        }

    @property
    def complete(self) -> bool:
        return self.last_mark >= self._plan.pace.total_steps and not self.pending

    def wants_video(self, snapshot: Snapshot) -> bool:
        return self._plan.config.eval.video and snapshot.mark_step >= self._plan.pace.total_steps

    def add(self, mark_step: int, steps_stored: int, blob: bytes, wall_seconds: float) -> None:
        if mark_step > self.last_mark:
            config = self._plan.config  # From data, the column holds updates.
            frame = steps_stored * (1 if config.from_data else config.env.action_repeat)
            newest = self.pending[-1] if self.pending else self._scored
            if newest is not None and frame <= newest.frame:  # Marks closer than a step is wide.
                self._drop(newest.mark_step)
            self.last_mark = mark_step
            self.pending.append(Snapshot(mark_step, frame, round(wall_seconds, 2), blob))

    def reopen_final_mark(self) -> None:
        """The final score must be of the final weights, which a restarted learner makes anew."""
        total = self._plan.pace.total_steps
        if self.last_mark >= total:
            self._drop(total)
            self.last_mark = total - 1

    def _drop(self, from_mark_step: int) -> None:
        self.pending = [
            snapshot for snapshot in self.pending if snapshot.mark_step < from_mark_step
        ]
        if self._scored is not None and self._scored.mark_step >= from_mark_step:
            self.rows = [row for row in self.rows if row.frame < self._scored.frame]
            self._scored = None
            self._write()

    def record(self, scores: Scores) -> None:
        """The scores of the oldest pending snapshot."""
        snapshot = self._scored = self.pending.pop(0)
        for episode in scores.episodes:
            success = None if episode.success is None else int(episode.success)
            row = EvalRow(snapshot.frame, episode.episode_return, success, snapshot.wall_seconds)
            self.rows.append(row)
        self._write()
        if scores.observation_png:
            write_atomically(self._directory.observation, scores.observation_png)
        if scores.video_mp4:
            write_atomically(self._directory.videos / f"{snapshot.frame}.mp4", scores.video_mp4)

    def latest(self) -> dict[str, Any]:
        rows = [row for row in self.rows if row.frame == self.rows[-1].frame]
        has_success = any(row.success is not None for row in rows)
        return {
            "eval_frame": rows[0].frame if rows else None,
            "eval_return": fmean(row.episode_return for row in rows) if rows else None,
            "eval_success": fmean(row.success or 0 for row in rows) if has_success else None,
        }

    def _write(self) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([EvalRow._fields, *self.rows])
        write_atomically(self._directory.eval_csv, text.getvalue().encode())
        if self._scored is not None:
            weights = decode_weights(self._scored.blob)[1]
            agent, spec = self._plan.config.agent, self._plan.facts.spec
            write_policy(
                self._directory.policy, SavedPolicy(agent, spec, self._scored.frame, weights)
            )
