"""The Ray runner: polls the workers, counts their steps, and starts checkpoints."""

import logging
import threading
import time
from contextlib import ExitStack
from typing import Any

import ray
from ray.exceptions import RayError

from paceline_services.checkpoints.store import Checkpoints
from paceline_services.distributed.roles.table import ROLES
from paceline_services.distributed.scaling.evaluator_pool import EvaluatorPool
from paceline_services.distributed.scaling.scaler import Scaler
from paceline_services.distributed.starting.runtime import Cluster
from paceline_services.distributed.supervising.checkpointer import Checkpointer
from paceline_services.distributed.supervising.fleet import Fleet
from paceline_services.distributed.supervising.worker import Worker
from paceline_services.distributed.transport.messages import Control, WorkerReport
from paceline_services.monitoring.usage import ProcessKey, own_ray_pids, own_usage, usage_by_pid
from paceline_services.planning.plan import RunPlan
from paceline_services.records.encoder_file import write_encoder
from paceline_services.records.recorder import Recorder
from paceline_services.records.run_state import RunState

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.4
_HURRIED_ROUND_SECONDS = 0.05
_STATS_SECONDS = 1.0
_FLUSH_SECONDS = 10.0  # How long a stopping run waits for actors to deliver their last steps.
_LAST_SAVE_SECONDS = 20.0  # And for workers to be in a state to save.


class Supervisor:
    def __init__(
        self,
        plan: RunPlan,
        run: RunState,
        recorder: Recorder,
        checkpoints: Checkpoints,
        stop: threading.Event,
        cluster: Cluster,
    ) -> None:
        self._plan = plan
        self._run = run
        self._recorder = recorder
        self._evaluations = run.evaluations
        self._stop = stop
        self._cluster = cluster
        saved = checkpoints.current.run if checkpoints.current else {}
        self._steps_before = run.steps_stored + run.steps_lost
        self._checkpointer = Checkpointer(checkpoints, plan.config.replay.shards)
        self._fleet = Fleet(
            plan, run, cluster, recorder.directory.logs, saved.get("next_incarnation", 0)
        )
        self._scaler = Scaler(plan, run, self._fleet, recorder)
        self._control = Control()
        self._recorded_mark = self._evaluations.last_mark
        self._evaluators = EvaluatorPool(plan, run, self._fleet, recorder)
        self._ray_pids = own_ray_pids()
        self._stopping = False
        self._counts_are_current = self._has_final_counts = self._hurry = False

    def run(self) -> bool:
        """Whether the run finished, rather than being stopped."""
        with ExitStack() as cleanup:
            cleanup.callback(self._checkpointer.close)
            cleanup.callback(self._fleet.close)
            self._announce()
            self._fleet.start()
            while not self._stop.is_set():
                self._round()
                if self._is_complete() and not self._checkpointer.is_saving:
                    if self._save_now() and self._is_complete():
                        return True
                elif self._save_is_due():
                    self._begin_save()
            self._wind_down()
            return False

    def _announce(self) -> None:
        self._recorder.setup |= {
            "runner": "ray",
            "learner_threads": self._fleet.placement.threads("learner"),
        }
        if not self._plan.data:
            self._recorder.setup["weight_store"] = self._fleet.store.description

    def _round(self) -> None:
        started, self._hurry = time.monotonic(), False
        self._has_final_counts = self._run.steps_stored >= self._plan.pace.total_steps
        everyone = self._has_final_counts or self._stopping
        self._fleet.poll(self._current_control(), self._take_report, everyone)
        for worker in self._fleet.replace_failed():
            if worker.role == "learner":
                self._evaluations.reopen_final_mark()
                self._recorded_mark = min(self._recorded_mark, self._evaluations.last_mark)
        if not self._stopping:
            self._scaler.step()
        self._count_steps()
        self._evaluators.step()
        if saved := self._checkpointer.collect():
            log.info("Saved %s at update %d.", saved.folder, saved.run["updates"])
            self._recorder.weights_sha256 = saved.run["weights_sha256"]
            if (encoder := self._checkpointer.encoder) is not None:
                path = self._recorder.directory.encoder
                write_encoder(path, self._plan, saved.run["updates"], encoder)
        self._describe_workers()
        self._recorder.tick()
        hurry = self._hurry or self._stopping or self._checkpointer.is_reading
        pause = _HURRIED_ROUND_SECONDS if hurry else _ROUND_SECONDS
        time.sleep(max(0.0, started + pause - time.monotonic()))

    def _current_control(self) -> Control:
        fleet = self._fleet
        # A checkpoint that has begun gets any later snapshots from the learner, which keeps them.
        if not self._checkpointer.is_reading:
            self._recorded_mark = self._evaluations.last_mark

        def handles(role: str) -> list[Any]:
            return [worker.handle if worker.serving else None for worker in fleet.of_role(role)]

        control = Control(
            shards=tuple(handles("shard")),
            followers=tuple(handles("learner")[1:]),
            inference=next(iter(handles("inference")), None),
            relays=frozenset(fleet.nodes_of("relay")),
            store=fleet.store.address or next(iter(handles("store")), None),
            roster=dict(fleet.roster),
            actors_wanted=self._run.actors,
            leaving=frozenset(
                a.index for a in fleet.of_role("actor") if a.leaving or self._stopping
            ),
            last_mark=self._recorded_mark,
            evaluator_behind=self._evaluators.is_behind,
            paused=self._stopping,
        )
        if control != self._control:
            self._control = control
        return self._control

    def _take_report(self, worker: Worker, report: WorkerReport) -> None:
        recorder, news = self._recorder, report.news
        recorder.add_seconds(report.stage_seconds)
        recorder.telemetry.histograms.merge(report.histograms)
        if not report.ready or worker.failure:
            return
        if ROLES[worker.role].is_restored:
            if not worker.loading:
                self._checkpointer.load(worker)
        else:
            worker.serving = True
        self._scaler.meter.add(worker, report)
        if worker.role == "actor":
            recorder.add_episodes(news["episodes"])
            recorder.add_step_totals(news["step_totals"])
            recorder.add_steps(worker.index, worker.gain("steps"))
            recorder.telemetry.lag_updates += worker.gain("lag_updates")
            if news["renderer"] and not worker.news_before:
                log.info("%s renders on %s with %s.", worker.name, report.node_ip, news["renderer"])
                recorder.setup.setdefault("node_renderers", {})[report.node_ip] = news["renderer"]
        elif worker.role == "inference":
            recorder.setup["actors_per_pass"] = news["actors_per_pass"]
        elif worker.role == "learner" and worker.index == 0:
            recorder.telemetry.updates += worker.gain("updates_made")
            self._take_learner_news(news)
        elif worker.role == "evaluator":
            self._evaluators.take_news(worker, news)
            self._hurry |= bool(news["scores"])

    def _take_learner_news(self, news: dict[str, Any]) -> None:
        if news["updates"] is not None:
            self._run.updates = news["updates"]
        if news["first_update"]["first_update_seconds"] is not None:
            self._recorder.setup |= news["first_update"]
        for metrics in news["metrics"]:
            self._recorder.add_metrics(metrics)
        self._recorder.add_samples(news["samples"])
        self._recorder.set_feed(news["feed"])
        self._run.shards = news["datasets"] or self._run.shards
        for mark_step, steps_stored, blob in news["snapshots"]:
            self._evaluations.add(mark_step, steps_stored, blob, self._run.wall_seconds)
            self._hurry = True

    def _count_steps(self) -> None:
        """Shards are asked after actors, so a step that has settled and is not there is lost."""
        shards, run = self._fleet.of_role("shard"), self._run
        self._counts_are_current = not shards  # A run on datasets has none.
        if not shards or not all(
            shard.serving and not shard.unanswered_seconds for shard in shards
        ):
            return
        try:
            asked = [shard.handle.call.remote("stats") for shard in shards]
            run.shards = ray.get(asked, timeout=_STATS_SECONDS)
        except RayError:
            return
        run.steps_stored = sum(stats.steps_stored for stats in run.shards)
        settled = self._steps_before + self._fleet.steps_settled
        run.steps_lost = max(run.steps_lost, settled - run.steps_stored)
        self._counts_are_current = True

    def _describe_workers(self) -> None:
        recorder = self._recorder
        up = [(key, w.report) for key, w in sorted(self._fleet.workers.items()) if w.report]
        recorder.workers = [
            {"role": role, "index": index, "pid": report.pid, "node": report.node_ip}
            for (role, index), report in up
            if role != "store"
        ]
        recorder.actors_running = sum(actor.serving for actor in self._fleet.of_role("actor"))
        here, redis = self._cluster.driver_ip, self._fleet.store.server
        recorder.telemetry.usage.update(
            {ProcessKey(*key, report.node_ip): report.usage for key, report in up}
            | {ProcessKey("driver", 0, here): own_usage()}
            | usage_by_pid("store", [redis.process.pid] if redis else [], here)
            | usage_by_pid("ray", self._ray_pids, here)
        )

    def _can_save(self) -> bool:
        return self._counts_are_current and all(w.serving for w in self._fleet.of_role("learner"))

    def _is_complete(self) -> bool:
        if self._plan.data:
            is_scored = self._evaluations.complete or not self._plan.config.has_policy
            has_learned = self._run.updates >= self._plan.pace.total_steps
            return is_scored and has_learned and self._can_save()
        stored_all = (
            self._has_final_counts and self._run.steps_stored >= self._plan.pace.total_steps
        )
        actors = [actor.news for actor in self._fleet.of_role("actor") if actor.news]
        all_delivered = all(news["steps"] == news["delivered"] for news in actors)
        return self._evaluations.complete and stored_all and all_delivered and self._can_save()

    def _save_is_due(self) -> bool:
        waited = time.monotonic() - self._checkpointer.saved_at
        due = waited >= self._plan.config.checkpoint.every_seconds
        return due and self._can_save() and not self._checkpointer.is_saving

    def _begin_save(self) -> None:
        fleet, state = self._fleet, self._run.state() | self._recorder.state()
        state["next_incarnation"] = fleet.next_incarnation
        self._checkpointer.save(fleet.of_role("shard"), fleet.workers["learner", 0], state)

    def _save_now(self) -> bool:
        """Whether it was saved, with no worker replaced meanwhile."""
        before = (self._checkpointer.saves, self._run.restarts.total())
        self._begin_save()
        while self._checkpointer.is_saving:
            self._round()
        return (self._checkpointer.saves - 1, self._run.restarts.total()) == before

    def _wind_down(self) -> None:
        log.warning("Stopping, after a checkpoint. To stop at once, press Ctrl-C twice more.")
        self._stopping, started = True, time.monotonic()
        if not self._fleet.steps_settled and not self._fleet.workers["learner", 0].serving:
            return  # Nothing has happened since the last checkpoint.
        while self._checkpointer.is_saving or time.monotonic() - started < _LAST_SAVE_SECONDS:
            self._round()
            actors = [actor.news for actor in self._fleet.of_role("actor") if actor.news]
            flushed = all(news["stopped"] for news in actors)
            if not flushed and time.monotonic() - started < _FLUSH_SECONDS:
                continue
            if self._can_save() and not self._checkpointer.is_saving and self._save_now():
                return
        log.warning("A worker was down, so nothing more was saved; the last checkpoint stands.")
