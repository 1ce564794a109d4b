"""Snapshots waiting to be scored, and the scores so far."""

import csv
import io
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from itertools import cycle, groupby
from statistics import fmean
from typing import Any, NamedTuple

from paceline_actors.tasks import Task, is_scored_by_success
from paceline_base.names import slug
from paceline_replay.pacing import NO_MARK
from paceline_services.acting.evaluator import Scores
from paceline_services.planning.plan import RunPlan
from paceline_services.records.directory import RunDirectory
from paceline_services.records.policy_file import SavedPolicy, acting_settings, write_policy
from paceline_services.system.files import write_atomically
from paceline_services.weights.blob import decode_weights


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
    task: str | None = None  # If the run has several.


def mean_scores(rows: Sequence[EvalRow]) -> dict[str, Any]:
    has_success = any(row.success is not None for row in rows)
    return {
        "eval_return": fmean(row.episode_return for row in rows) if rows else None,
        "eval_success": fmean(row.success or 0 for row in rows) if has_success else None,
    }


def mean_returns(rows: Sequence[EvalRow]) -> dict[int, float]:
    by_frame = groupby(rows, lambda row: row.frame)
    return {frame: fmean(row.episode_return for row in at_frame) for frame, at_frame in by_frame}


def scores_by_task(rows: Sequence[EvalRow]) -> dict[str, dict[str, Any]]:
    tasks = dict.fromkeys(row.task for row in rows if row.task)
    return {task: mean_scores([row for row in rows if row.task == task]) for task in tasks}


def rows_of(scores: Scores, task: Task, frame: int, wall_seconds: float) -> list[EvalRow]:
    names: list[str | None] = [str(member) for member in task.members] or [None]
    return [
        EvalRow(
            frame,
            episode.episode_return,
            None if episode.success is None else int(episode.success),
            wall_seconds,
            name,
        )
        for episode, name in zip(scores.episodes, cycle(names))
    ]


class Evaluations:
    def __init__(
        self,
        plan: RunPlan,
        directory: RunDirectory,
        state: dict[str, Any] | None,
        on_scores: Callable[[dict[str, Any]], None],
    ) -> None:
        self._on_scores = on_scores
        self._plan = plan
        self._directory = directory
        self.last_mark: int = state["last_mark"] if state else NO_MARK
        self.pending = [Snapshot(*fields) for fields in state["pending"]] if state else []
        self.rows = [EvalRow(*fields) for fields in state["rows"]] if state else []
        # By frame, where there is no simulator to give `rows`.
        self.held_out_losses: dict[int, float] = dict(state.get("held_out", [])) if state else {}
        self._scored = Snapshot(*state["scored"]) if state and state["scored"] else None
        # The best of those before `_scored`, which a restarted learner may yet take back.
        self._best_before = Snapshot(*state["best"]) if state and state.get("best") else None
        self._written_best: Snapshot | None = None
        self._write()

    def state(self) -> dict[str, Any]:
        return {
            "last_mark": self.last_mark,
            "pending": [astuple(snapshot) for snapshot in self.pending],
            "rows": list(self.rows),
            "held_out": list(self.held_out_losses.items()),
            "scored": astuple(self._scored) if self._scored else None,
            "best": astuple(self._best_before) if self._best_before else None,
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
            self.held_out_losses.pop(self._scored.frame, None)
            self._scored = None
            self._write()

    def record(self, scores: Scores) -> None:
        """Stores the scores of the oldest pending snapshot, and saves its policy."""
        self._best_before = self._best()
        snapshot = self._scored = self.pending.pop(0)
        rows = rows_of(scores, self._plan.task, snapshot.frame, snapshot.wall_seconds)
        self.rows += rows
        if scores.held_out_loss is not None:
            self.held_out_losses[snapshot.frame] = scores.held_out_loss
        self._write()
        if scores.observation_png:
            write_atomically(self._directory.observation, scores.observation_png)
        video = self._directory.videos / f"{snapshot.frame}.mp4" if scores.video_mp4 else None
        if video and scores.video_mp4:
            write_atomically(video, scores.video_mp4)
        returns = [row.episode_return for row in rows]
        self._on_scores(self.latest() | {"returns": returns, "video": video})

    def _rows_at(self, frame: int | None) -> list[EvalRow]:
        return [row for row in self.rows if row.frame == frame]

    def _best(self) -> Snapshot | None:
        """The best snapshot, by the score that reports use and then by return. Of equals, it is the
        later one."""

        def merit(snapshot: Snapshot) -> tuple[float, float]:
            if not self._plan.config.uses_simulator:
                return 0, -self.held_out_losses.get(snapshot.frame, 0)
            means = mean_scores(self._rows_at(snapshot.frame))
            by_success = is_scored_by_success(self._plan.config.task)
            return means["eval_success"] if by_success else 0, means["eval_return"]

        return max(filter(None, (self._scored, self._best_before)), key=merit, default=None)

    def latest(self) -> dict[str, Any]:
        frame = self.rows[-1].frame if self.rows else None
        rows, best = self._rows_at(frame), self._written_best
        scores = {"eval_frame": frame, **mean_scores(rows), "best_frame": best and best.frame}
        if self._plan.task.members:
            scores["eval_by_task"] = scores_by_task(rows)
        if curve := list(self.held_out_losses.items()):
            scores |= {"eval_frame": curve[-1][0], "held_out_loss": curve[-1][1]}
            scores["held_out_curve"] = curve
        return scores

    def _write(self) -> None:
        text, columns = io.StringIO(), None if self._plan.task.members else -1
        table = [EvalRow._fields, *self.rows]
        csv.writer(text, lineterminator="\n").writerows(row[:columns] for row in table)
        write_atomically(self._directory.eval_csv, text.getvalue().encode())
        if self._scored is not None:
            policy = self._policy(self._scored)
            write_policy(self._directory.policy, policy)
            for name, picture in policy.agent.draw(policy.weights).items():
                write_atomically(self._directory.pictures / f"{slug(name)}.png", picture)
        if (best := self._best()) and best is not self._written_best:
            write_policy(self._directory.best_policy, replace(self._policy(best), is_best=True))
            self._written_best = best

    def _policy(self, snapshot: Snapshot) -> SavedPolicy:
        config, facts = self._plan.config, self._plan.facts
        actions = None if config.uses_simulator else facts.actions
        version, weights = decode_weights(snapshot.blob)
        frames = 0 if config.from_data else snapshot.frame
        experience = self._plan.experience_after(version.updates, frames)
        settings = acting_settings(config.used_settings())
        return SavedPolicy(
            config.agent, facts.spec, snapshot.frame, weights, actions, experience, settings
        )
