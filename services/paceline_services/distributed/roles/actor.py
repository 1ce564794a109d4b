"""An actor's loop: step within the allowance, deliver blocks, follow the weights."""

import os
import threading
import time
from typing import Any

from paceline_actors.envs.factory import make_list
from paceline_actors.gl import probe_gl
from paceline_base.core_waits import core_wait_seconds
from paceline_learner.hardware.allocator import keep_freed_memory
from paceline_replay.pacing import Progress
from paceline_services.acting.assembly import make_actor, make_actor_player
from paceline_services.acting.remote_player import ActionReply, ActionRequest, RemotePlayer
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.distributed.roles.current_store import CurrentStore
from paceline_services.distributed.roles.worker_files import StepCounter
from paceline_services.distributed.transport.calls import Proxy
from paceline_services.distributed.transport.messages import Assignment
from paceline_services.pacing.channel import Allowances, PacingChannel
from paceline_services.planning.role_plans import ActingPlan
from paceline_services.planning.seeds import whole_seeds
from paceline_services.store.interface import NOTIFICATION_WAIT_SECONDS, UnavailableError
from paceline_services.weights.blob import Version
from paceline_services.weights.channel import WeightsChannel

_REPEAT_PROGRESS_SECONDS = 1.0
_SERVER = "the inference server"
_ALLOWANCE = "an allowance from the learner"


class ActorRole(Role[ActingPlan]):
    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        plan, index, incarnation = self.plan, assignment.index, assignment.incarnation
        self._player: Any
        if plan.actor.inference == "server":
            self._player = RemotePlayer(plan, index, incarnation, assignment.envs, self._ask_server)
        else:
            import torch

            torch.set_num_threads(assignment.threads)
            self._player = make_actor_player(plan, index, incarnation)
        keep_freed_memory()  # Each pull of the weights fills buffers of their size.
        seeds = whole_seeds(plan.seed("envs", index, incarnation), assignment.envs)
        probes_here = plan.task.uses_mujoco and "MUJOCO_GL" not in os.environ
        envs = make_list(plan.task, plan.env, seeds)
        if envs.env_spec != plan.spec:
            raise ValueError(f"{plan.task} is {envs.env_spec} here, but {plan.spec} at the driver")
        self._renderer = str(probe_gl()) if probes_here else None
        self._actor = make_actor(plan, envs, self._player, index, incarnation)
        self._actor.allowance = 0
        self._step_counter = StepCounter(assignment.file_stem)
        store = CurrentStore(worker, worker.waits_for)
        self._pacing = PacingChannel(store, assignment.run_token)
        self._weights = WeightsChannel(store, assignment.run_token, histograms=worker.histograms)
        self._version: Version | None = None
        self._granted = Allowances(0, 0, {})
        self._steps_since_sync = self._counted = self._delivered = self._summed_lag_updates = 0
        self._reported: tuple[Progress | None, float] = (None, 0.0)
        self._stopped = False
        self._thread_id = threading.get_native_id()

    def run(self) -> None:
        worker = self.worker
        while not worker.control.actors_wanted:
            worker.sleep_briefly("its first instructions")
        while True:
            try:
                self._use_allowance()
                if self._is_dismissed():
                    break
                self._sync()
                if reason := self._reason_to_wait():
                    self._wait_for(reason)
            except UnavailableError as error:
                with worker.watch("actor_wait"):
                    worker.sleep_briefly(str(error))
        self._actor.envs.close()
        worker.beat()
        self._stopped = True

    def _use_allowance(self) -> None:
        """Steps until it has a reason to wait, and then delivers every step that it holds."""
        actor, worker = self._actor, self.worker
        self._deliver()
        while self._reason_to_wait() is None:
            with worker.watch("actor_step"):
                assert self._version is not None
                actor.step(self._granted.steps_stored, self._version.updates)
                self._count_steps()
            worker.beat()
            self._steps_since_sync += 1
            self._deliver()
            is_due = self._steps_since_sync >= self.plan.pace.chunk_steps
            if is_due and actor.steps < self._actor.allowance:  # Or else it flushes first.
                self._sync()
        with worker.watch("actor_step"):
            actor.flush()
        self._deliver()

    def _count_steps(self) -> None:
        """Counts the steps that have been taken, or newly allowed, since the last call."""
        new, self._counted = self._actor.steps - self._counted, self._actor.steps
        if new:
            self._step_counter.set(self._counted)
            self._summed_lag_updates += self._lag_updates() * new
            self.worker.histograms.observe("policy_lag_updates", self._lag_updates(), new)

    def _wait_for(self, what: str) -> None:
        with self.worker.watch("actor_wait"):
            if what == _ALLOWANCE and not self._is_dismissed():
                self.worker.waits_for(what)
                self.worker.allow_silence(NOTIFICATION_WAIT_SECONDS)
                if self._pacing.wait_for_allowance(self._actor.index):
                    return
            self.worker.sleep_briefly(what)

    def _is_dismissed(self) -> bool:
        return self.assignment.index in self.worker.control.leaving

    def _lag_updates(self) -> int:
        return max(0, self._granted.updates - self._version.updates) if self._version else 0

    def _reason_to_wait(self) -> str | None:
        if self._is_dismissed() or self._actor.steps >= self._actor.allowance:
            return _ALLOWANCE
        if self._version is None or self._lag_updates() > self.plan.weights.max_lag_updates:
            return "fresh weights from the learner"
        return None

    def _deliver(self) -> None:
        """Sends the waiting blocks in order, which is what lets a shard recognise a retry."""
        outbox, worker = self._actor.outbox, self.worker
        while outbox:
            index = outbox[0].shard(len(shards := worker.control.shards))
            with worker.watch("actor_send"), worker.histograms.timing("insert_seconds"):
                Proxy(shards[index], f"shard {index}", worker.waits_for).insert(outbox[0])
            self._delivered += outbox.popleft().steps

    def _sync(self) -> None:
        with self.worker.watch("actor_sync"):
            self._player.set_rank(self._actor.index, self.worker.control.actors_wanted)
            self._report_progress()
            if (granted := self._pacing.read_allowance(self._actor.index)) is not None:
                self._granted = granted
                incarnation, allowance = granted.by_actor.get(self._actor.index, (None, 0))
                if incarnation == self._actor.incarnation:
                    self._actor.allowance = max(self._actor.allowance, allowance)
                    self._count_steps()
            if self._actor.steps < self._actor.allowance:
                self._follow_weights()
            self._steps_since_sync = 0

    def _follow_weights(self) -> None:
        relay = self.worker.node if self.worker.node in self.worker.control.relays else None
        version = self._weights.newest_version(relay)
        if isinstance(self._player, RemotePlayer):
            self._version = version  # The server fetches them.
        elif version != self._version:
            self._version = self._weights.fetch_weights(self._player.load_part, relay)

    def _ask_server(self, request: ActionRequest) -> ActionReply:
        server = Proxy(self.worker.control.inference, _SERVER, self.worker.waits_for)
        if (reply := server.ask(request, self._version)) is None:
            raise UnavailableError(f"weights for {_SERVER}")
        return reply

    def _report_progress(self) -> None:
        envs = self.assignment.envs
        progress = Progress(
            self._actor.incarnation, self._delivered, int(self._actor.allowance), envs
        )
        last, sent_at = self._reported
        if progress != last or time.monotonic() - sent_at > _REPEAT_PROGRESS_SECONDS:
            self._pacing.report_progress(self._actor.index, progress)
            self._reported = (progress, time.monotonic())

    def news(self) -> dict[str, Any]:
        return {
            "stopped": self._stopped,  # First: if it is set, the counts below are final.
            "steps": self._actor.steps,
            "delivered": self._delivered,
            "lag_updates": self._summed_lag_updates,
            "core_wait_seconds": core_wait_seconds(self._thread_id),
            "episodes": self._actor.episodes.take(),
            "step_totals": self._actor.meter.take(),
            "renderer": self._renderer,
        }
