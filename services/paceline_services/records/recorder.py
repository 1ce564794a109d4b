"""Writes a run's status, metrics and summary."""

import logging
import os
import socket
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import astuple
from statistics import fmean
from typing import Any

import numpy as np

from paceline_actors.episode_log import RETURN, SUCCESS, Episodes
from paceline_actors.step_meter import StepTotals
from paceline_base.cell_modules import cell_sources_for
from paceline_learner.diagnostics.actions import describe_actions
from paceline_learner.diagnostics.clipping import CLIPPED_SHARE
from paceline_replay.unpacking import FeedStats
from paceline_services.acting.evaluator import Scores
from paceline_services.monitoring.exporter import Exporter, describe_run
from paceline_services.monitoring.stopwatch import limiting_stage
from paceline_services.monitoring.telemetry import Telemetry
from paceline_services.planning.plan import RunPlan
from paceline_services.records.agent_view import agent_view_path, draw_agent_view
from paceline_services.records.callbacks import Callbacks
from paceline_services.records.directory import SUMMARY_FORMAT, RunDirectory, Status
from paceline_services.records.evaluations import mean_returns
from paceline_services.records.metrics_log import MetricsLog
from paceline_services.records.rates import RecentRates, RunCounts
from paceline_services.records.run_state import RunState
from paceline_services.records.user_code import user_code_record
from paceline_services.system import machine
from paceline_services.system.files import write_atomically, write_json

log = logging.getLogger(__name__)
_STATUS_SECONDS = 0.5
_METRICS_SECONDS = 5.0
_METRICS_PROGRESS_SHARE = 0.05  # A short run gets a row this often, so that it has a curve too.
_RECENT_SECONDS = 12.0
_RECENT_EPISODES = 20
_UNLOGGED_VALUES = 10_000
_MOST_METRICS = 256
_FEATURE_MEASURES = ("feature_rank", "feature_similarity", CLIPPED_SHARE)


class Recorder:
    """Reports the run's state, and the measurements that a runner adds. Call `tick` often."""

    def __init__(
        self,
        plan: RunPlan,
        run: RunState,
        directory: RunDirectory,
        saved: dict[str, Any],
        on_status: Callable[[Status], None],
        exporter: Exporter,
        callbacks: Callbacks,
    ) -> None:
        self._plan = plan
        self._run = run
        self.directory = directory
        self._on_status = on_status
        self._exporter = exporter
        self._callbacks = callbacks
        self.telemetry = Telemetry(saved.get("telemetry", {}))
        self._feed = FeedStats(*saved["feed"]) if "feed" in saved else None
        self.weights_sha256: str | None = saved.get("weights_sha256")
        self._user_code = user_code_record(plan.config, plan.facts, saved)
        self.workers: list[dict[str, Any]] = []
        self.setup: dict[str, Any] = {"renderer": plan.facts.renderer, "update_path": None}
        self.actors_running = 0
        self._stage_seconds: Counter[str] = Counter(saved.get("stage_seconds", {}))
        self._log = MetricsLog(directory, saved.get("metric_rows", 0))
        self._unlogged: dict[str, deque[float]] = defaultdict(
            lambda: deque(maxlen=_UNLOGGED_VALUES)
        )
        self._returns: deque[float] = deque(saved.get("returns", []), maxlen=_RECENT_EPISODES)
        self._returns_at_evaluation: list[float] = saved.get("returns_at_evaluation", [])
        self._largest_reward: float | None = saved.get("largest_reward")
        self._unlogged_steps = StepTotals()
        self._logged_totals = self.telemetry.totals()
        self._features: dict[str, float] = saved.get("features", {})
        self._successes: deque[bool] = deque(maxlen=_RECENT_EPISODES)
        self._history: deque[tuple[RunCounts, Counter[str]]] = deque()
        burst_steps = 0 if plan.data else plan.pace.slack_steps
        self._rates = RecentRates(burst_steps * plan.config.env.action_repeat)
        self._logged_progress = self._progress
        self._logged_at = self._reported_at = float("-inf")
        self._logged_eval_frame = run.evaluations.latest()["eval_frame"]
        self._warned_of_bytes = False
        directory.summary.unlink(missing_ok=True)
        directory.take_scale_request()  # Left by a run that ended before it could answer.

    @property
    def _progress(self) -> RunCounts:
        return RunCounts(self._run.wall_seconds, self._run.frames, self._run.updates)

    @property
    def _position(self) -> int:
        """What curves are drawn against."""
        return self._run.updates if self._plan.data else self._run.frames

    def state(self) -> dict[str, Any]:
        """Returns the recorder's part of a checkpoint."""
        return {
            "config": (config_text := self.directory.config.read_text()),
            "cell_code": cell_sources_for(config_text),  # For a run whose folder is lost.
            "inherited": self._plan.inherited.to_json(),
            **self._user_code,
            "stage_seconds": dict(self._stage_seconds),
            "telemetry": self.telemetry.state(),
            "metric_rows": self._log.rows,
            "returns": list(self._returns),
            "returns_at_evaluation": self._returns_at_evaluation,
            "largest_reward": self._largest_reward,
            "features": self._features,
            **({"feed": astuple(self._feed)} if self._feed else {}),
        }

    def add_steps(self, actor: int, steps: int) -> None:
        self.telemetry.steps += steps
        self._run.steps_by_actor[actor] += steps

    def set_feed(self, feed: FeedStats) -> None:
        """A new learner's figures replace the old ones once it has some."""
        if feed.updates_drawn or self._feed is None or not self._feed.updates_drawn:
            self._feed = feed

    def add_metrics(self, values: Mapping[str, float]) -> None:
        self.telemetry.latest.update(values)
        self._features |= {name: values[name] for name in _FEATURE_MEASURES if name in values}
        for name, value in values.items():
            self._unlogged[name].append(value)

    def add_episodes(self, episodes: Episodes) -> None:
        self._returns.extend(episodes.get(RETURN, ()))
        self._successes.extend(map(bool, episodes.get(SUCCESS, ())))
        for name, values in episodes.items():
            is_kept = name in (RETURN, SUCCESS) or name in self._unlogged
            if is_kept or len(self._unlogged) < _MOST_METRICS:
                self._unlogged[name] += values

    def add_step_totals(self, totals: StepTotals) -> None:
        self._unlogged_steps += totals
        if totals.steps:
            self._largest_reward = max(self._largest_reward or 0.0, totals.largest_reward)

    def add_scores(self, scores: Scores) -> None:
        """Stores the scores of the oldest pending snapshot, and measures how it played."""
        self._run.evaluations.record(scores)
        self._returns_at_evaluation = list(self._returns)
        if scores.totals.steps:  # A task without a simulator has none.
            played = describe_actions(np.concatenate(scores.actions))
            played["discounted_return"] = scores.totals.means()["discounted_return"]
            for name, value in played.items():
                self._unlogged[f"eval_{name}"].clear()  # A row has one evaluation's figures.
                self._unlogged[f"eval_{name}"].append(value)

    def add_samples(self, samples: Mapping[str, np.ndarray]) -> None:
        if samples:
            write_atomically(agent_view_path(self.directory), draw_agent_view(samples))

    def add_seconds(self, seconds: Mapping[str, float]) -> None:
        self.telemetry.stage_seconds.update(seconds)
        if self._run.updates:  # Warm-up says nothing of what limits the run.
            self._stage_seconds.update(seconds)

    @property
    def report_due(self) -> bool:
        return self._run.wall_seconds - self._reported_at >= _STATUS_SECONDS

    def _warn_once_of_byte_budget(self) -> None:
        if not self._warned_of_bytes and any(s.steps_evicted_for_bytes for s in self._run.shards):
            self._warned_of_bytes = True
            log.warning(
                "Replay has reached its byte budget at %d steps, and will hold fewer than "
                "replay.capacity=%d.",
                sum(shard.steps_held for shard in self._run.shards),
                self._plan.config.replay.capacity,
            )

    def tick(self) -> None:
        if not self.report_due:
            return
        now = self._reported_at = self._run.wall_seconds
        self._warn_once_of_byte_budget()
        status = self._status("running") | self._rates.measure(self._progress)
        status["bottleneck"] = self._recent_limit()
        if self._is_row_due(now):
            self._log_metrics(status)
        self._exporter.families = list(
            describe_run(self._plan, status, self.telemetry, self._run.shards)
        )
        write_json(self.directory.live_status, status)
        self._on_status(status)

    def _is_row_due(self, now: float) -> bool:
        """The last position is left to `finish`, since no second row could have that position."""
        plan, logged = self._plan, self._logged_progress
        total = plan.pace.total_steps * (1 if plan.data else plan.config.env.action_repeat)
        gained = self._position - (logged.updates if plan.data else logged.frames)
        is_late = now - self._logged_at >= _METRICS_SECONDS
        return self._position < total and (is_late or gained >= _METRICS_PROGRESS_SHARE * total)

    def finish(self, outcome: str, error: str | None = None) -> Status:
        self._warn_once_of_byte_budget()
        self.workers, self.actors_running = [], 0
        summary: Status = self._status(outcome) | {
            "error": error,
            "observation": self._plan.facts.spec.fields.to_json(),
            "versions": machine.versions(),
            "hardware": machine.hardware(),
        }
        self._log_metrics(summary)
        write_json(self.directory.summary, summary)
        self.directory.live_status.unlink(missing_ok=True)
        self._on_status(summary)
        self._callbacks.call("on_end", summary)
        return summary

    def _limit(self, seconds: Mapping[str, float]) -> str | None:
        config = self._plan.config
        if config.serial or config.from_data:
            return limiting_stage(seconds, 1, free_running=False)
        is_free = config.replay.samples_per_insert is None
        return limiting_stage(seconds, self._run.actors, is_free, config.learner.count)

    def _status(self, outcome: str) -> Status:
        run, config, pace = self._run, self._plan.config, self._plan.pace
        inserts = run.steps_stored - pace.warmup_steps
        samples = run.updates * config.learner.batch_size
        status = {
            "format": SUMMARY_FORMAT,
            "status": outcome,
            "workflow": config.workflow,
            "task": self._plan.tasks_text,
            "preset": config.preset,
            "frames": run.frames,
            "total_frames": pace.total_steps * config.env.action_repeat,
            "agent_steps": run.steps_stored,
            "updates": run.updates,
            "pacing": "free-running" if pace.updates_per_step is None else "fixed",
            "target_samples_per_insert": config.replay.samples_per_insert,
            "samples_per_insert": samples / inserts if inserts > 0 else None,
            **run.evaluations.latest(),
            "eval_curve": list(mean_returns(run.evaluations.rows).items()),
            "curve_unit": "frames",
            **{name: self._features.get(name) for name in _FEATURE_MEASURES},
            "train_return": fmean(self._returns) if self._returns else None,
            "train_success": fmean(self._successes) if self._successes else None,
            "train_returns_at_evaluation": self._returns_at_evaluation,
            "largest_reward": self._largest_reward,
            "wall_seconds": round(run.wall_seconds, 2),
            "weights_sha256": self.weights_sha256,
            "steps_produced": run.steps_stored + run.steps_lost,
            "steps_stored": run.steps_stored,
            "steps_lost": run.steps_lost,
            "steps_held": sum(shard.steps_held for shard in run.shards),
            "steps_evicted_for_bytes": sum(s.steps_evicted_for_bytes for s in run.shards),
            "steps_by_actor": list(run.steps_by_actor),
            "feed": self._feed.mode if self._feed else None,
            "feed_bytes_per_update": self._feed.bytes_per_update if self._feed else None,
            "restarts": run.restarts.total(),
            "restarts_by_role": dict(run.restarts),
            "bottleneck": self._limit(self._stage_seconds),
            "stage_seconds": {name: round(s, 3) for name, s in sorted(self._stage_seconds.items())},
            "totals": self.telemetry.totals(),
            **self.telemetry.measurements(outcome == "running"),
            "learners": config.learner.count,
            "actors": run.actors,
            "actors_running": self.actors_running,
            "actors_by_frame": run.actor_changes,
            "actor_choice": run.actor_choice,
            "actor_device": run.actor_device,
            "eval_device": run.eval_device,
            "metrics_url": self._exporter.url if outcome == "running" else None,
            "driver_pid": os.getpid(),
            "driver_host": socket.gethostname() if outcome == "running" else None,
            "workers": self.workers,
            "inherited": self._plan.inherited.amounts,
            **self._user_code,
            **self.setup,
        }
        if data := self._plan.data:
            status |= {"total_frames": 0, "total_updates": config.updates, "curve_unit": "updates"}
            status |= {"pacing": "from data", "target_samples_per_insert": None}
            status["data_episodes"] = len(entries := data.entries)
            status["data_steps"] = sum(entry.steps for entry in entries)
            if data.held_out:
                status["held_out_episodes"] = len(data.held_out)
                status["held_out_sha256"] = data.held_out_sha256
        return status

    def _recent_limit(self) -> str | None:
        now, history = self._progress, self._history
        history.append((now, self._stage_seconds.copy()))
        while len(history) > 2 and now.wall_seconds - history[0][0].wall_seconds > _RECENT_SECONDS:
            history.popleft()
        start, seconds = history[0]
        # The time of an episode is counted at its end, and one may never end.
        if self._run.evaluations.pending and (start.frames, start.updates) == (
            now.frames,
            now.updates,
        ):
            return "evaluator"
        return self._limit(self._stage_seconds - seconds)

    def _take_policy_lag(self) -> dict[str, float]:
        """Returns the mean age of the actors' weights since the last call, if they took a step."""
        before, self._logged_totals = self._logged_totals, self.telemetry.totals()
        steps, lag = (self._logged_totals[key] - before[key] for key in ("steps", "lag_updates"))
        return {"policy_lag_updates": lag / steps} if steps > 0 else {}

    def _log_metrics(self, status: Status) -> None:
        if not self._log.accepts(self._position, self._run.updates):
            return
        earlier, self._logged_progress = self._logged_progress, self._progress
        self._logged_at = self._logged_progress.wall_seconds
        status = status | {"wall_seconds": round(self._logged_at, 2)}
        names = ["updates", "wall_seconds", "samples_per_insert"]
        if status["eval_frame"] != self._logged_eval_frame:
            self._logged_eval_frame = status["eval_frame"]
            names += ["eval_frame", "eval_return", "eval_success", "held_out_loss"]
        row = {
            "frame": self._position,
            **{name: status[name] for name in names if status.get(name) is not None},
            **self._logged_progress.rates_since(earlier),
            **{name: fmean(values) for name, values in self._unlogged.items()},
            **self._unlogged_steps.means(),
            **self._take_policy_lag(),
            "replay/steps": sum(shard.steps_held for shard in self._run.shards),
            "replay/bytes": sum(shard.bytes_held for shard in self._run.shards),
            "replay/stale_updates": sum(shard.stale_updates for shard in self._run.shards),
        }
        self._log.append(row)
        self._unlogged.clear()
        self._unlogged_steps = StepTotals()
        self._callbacks.call("on_metrics", row)
