"""The run's worker processes: starts them, polls them, and replaces those that fail."""

import logging
import os
import secrets
import sys
import time
from collections.abc import Callable
from pathlib import Path

import ray

from paceline_base.errors import RunFailedError
from paceline_services.distributed.roles.table import ROLES
from paceline_services.distributed.starting.placement import Placement
from paceline_services.distributed.starting.reservations import Reservations
from paceline_services.distributed.starting.runtime import Cluster
from paceline_services.distributed.supervising.awake_clock import AwakeClock
from paceline_services.distributed.supervising.controls_by_worker import ControlsByWorker
from paceline_services.distributed.supervising.exit_records import ExitRecords
from paceline_services.distributed.supervising.restart_policy import RestartPolicy
from paceline_services.distributed.supervising.store_keeper import StoreKeeper
from paceline_services.distributed.supervising.worker import Worker
from paceline_services.distributed.transport.messages import Assignment, Control, WorkerReport
from paceline_services.distributed.transport.rendezvous import PeerLostError, Rendezvous
from paceline_services.planning.plan import RunPlan
from paceline_services.records.logs import append_log
from paceline_services.records.run_state import RunState
from paceline_services.system import machine

log = logging.getLogger(__name__)
_ANSWER_SECONDS = 0.25
_ACTORS_PER_ROUND = 32
_SILENT_NODE_SECONDS = 5.0


class Fleet:
    def __init__(
        self, plan: RunPlan, run: RunState, cluster: Cluster, logs: Path, first_incarnation: int
    ) -> None:
        self._plan = plan
        self._cluster = cluster
        self._run = run
        self._logs = logs
        self._run_token = secrets.token_hex(8)
        self._policy = RestartPolicy(plan.config.recovery)
        self._awake_clock = AwakeClock()
        self._furthest = 0
        self._wait_logged_at: dict[str, float] = {}
        self._steps_of_departed = 0
        self.placement = Placement(plan, cluster)
        self._exit_records = ExitRecords(self.placement.is_alive)
        self.next_incarnation = first_incarnation
        self.workers: dict[tuple[str, int], Worker] = {}
        self.roster: dict[int, int] = {}  # Each actor's lowest incarnation that may still act.
        self.actor_envs = plan.config.actor.first_envs  # Of each new actor.
        self._awaiting_gpu: set[tuple[str, int]] = set()  # Until the learner says which it has.
        self._versions = machine.versions()
        weights = plan.config.weights
        if plan.data:  # It broadcasts nothing, and so needs no Redis.
            weights = weights.model_copy(update={"store": "embedded"})
        self.store = StoreKeeper(weights, cluster.driver_ip, self._run_token)
        self.reservations = Reservations(self.placement.is_usable)
        is_group = plan.config.learner.count > 1
        self._rendezvous = Rendezvous(cluster.driver_ip) if is_group else None
        self._controls = ControlsByWorker()
        self._nodes_heard_from: set[str] = set()  # In the latest round.

    def start(self) -> None:
        incarnation = self._new_incarnation()
        for role, kind in ROLES.items():
            if role != "store" or self.store.address is None:  # Redis takes its place.
                for index in range(kind.count(self._plan)):
                    self.spawn(role, index, incarnation)

    def _new_incarnation(self) -> int:
        self.next_incarnation += 1
        return self.next_incarnation - 1

    def spawn(
        self, role: str, index: int, incarnation: int | None = None, node: str | None = None
    ) -> bool:
        """Returns False if the worker must wait for the cluster to grow, or the learner's GPU."""
        visible_gpus = None
        if self._uses_learners_gpu(role):
            learner = self.workers["learner", 0]
            if learner.report is None:
                self._awaiting_gpu.add((role, index))
                return False
            node, visible_gpus = learner.node, learner.report.visible_gpus
            self.reservations.reserve((role, index), self.placement.resources(role, node), node)
            self._release_unless_at((role, index), node)
        if (node := node or self._reserve_node(role, index)) is None:
            return False
        assignment = Assignment(
            plan=ROLES[role].part_of_plan(self._plan),
            run_token=self._run_token,
            role=role,
            index=index,
            incarnation=self._new_incarnation() if incarnation is None else incarnation,
            threads=self.placement.threads(role),
            search_path=tuple(map(os.path.abspath, sys.path)),
            rendezvous=self._rendezvous.address if self._rendezvous else None,
            envs=self.actor_envs,
            eval_device=self._run.eval_device,
        )
        options = self.placement.options(role, node, visible_gpus)
        self._awaiting_gpu.discard((role, index))
        self.workers[role, index] = Worker(assignment, options, node, self._cluster.driver_node)
        self.placement.put((role, index), node)
        if role == "actor":
            self.roster[index] = assignment.incarnation
        return True

    def _uses_learners_gpu(self, role: str) -> bool:
        if role == "evaluator":
            return self._run.eval_device != "cpu"
        return role == "inference" and self._plan.config.learner.on_cuda

    def usable_cores(self) -> int:
        """Returns the cores that the run has. On a shared cluster, that leaves out other jobs'."""
        if self.placement.is_private:
            return self.placement.cores
        free = ray.available_resources().get("CPU", 0)
        return max(round(min(free + self.reservations.granted_cores, self.placement.cores)), 1)

    def _reserve_node(self, role: str, index: int) -> str | None:
        placement, key = self.placement, (role, index)
        node = placement.node_for(role, index)
        self.reservations.reserve(key, placement.resources(role, node), node)
        reserved = self.reservations.node_of(key)
        is_on_cpu = not placement.gpus.get(role)  # Or else it cannot follow its cores to any node.
        if role == "actor" and is_on_cpu:
            return reserved or (node if placement.has_room(node) else None)
        if reserved and (reserved == node or (ROLES[role].is_spread and is_on_cpu)):
            return reserved
        self._release_unless_at(key, node)
        return node

    def _release_unless_at(self, key: tuple[str, int], node: str) -> None:
        """A worker that will never move must not make the cluster grow."""
        if self.reservations.node_of(key) != node:
            self.reservations.release(key)

    def nodes_of(self, role: str) -> list[str]:
        return [worker.node for worker in self.workers.values() if worker.role == role]

    def of_role(self, role: str) -> list[Worker]:
        return [self.workers[key] for key in sorted(self.workers) if key[0] == role]

    @property
    def steps_settled(self) -> int:
        """Steps taken that are no longer on their way to a shard, by the actors' own counts."""
        live = sum(actor.news.get("delivered", 0) for actor in self.of_role("actor"))
        return self._steps_of_departed + live

    def poll(
        self, control: Control, on_report: Callable[[Worker, WorkerReport], None], everyone: bool
    ) -> None:
        """Unless it is for `everyone`, actors with no news to hear take turns."""
        self._controls.update(control)
        controls = {worker: self._controls.of(worker) for worker in self.workers.values()}
        settled = (
            [] if everyone else [a for a in self.of_role("actor") if a.is_settled(controls[a])]
        )
        resting = set(sorted(settled, key=lambda actor: actor.asked_at)[_ACTORS_PER_ROUND:])
        asked = {w.ask(own): w for w, own in controls.items() if w not in resting}
        self._nodes_heard_from.clear()
        for answer in ray.wait(list(asked), num_returns=len(asked), timeout=_ANSWER_SECONDS)[0]:
            worker = asked[answer]
            if (report := worker.receive()) is not None:
                self._nodes_heard_from.add(report.node_id)
                self.placement.put((worker.role, worker.index), report.node_id)
                if report.versions is not None:
                    self._check_versions(report)
                    self._log(worker, f"Started as process {report.pid} on {report.node_ip}.")
                for level, line in report.logs:
                    self._log(worker, line, level)
                on_report(worker, report)
        self._exit_records.silent_nodes -= self._nodes_heard_from
        for worker in self.workers.values():
            worker.check_heartbeat(self._plan.config.recovery, self._awake_clock)
            self._log_long_wait(worker)
        for key in sorted(self._awaiting_gpu):
            self.spawn(*key)

    def _check_versions(self, report: WorkerReport) -> None:
        if report.node_id != self._cluster.driver_node and (
            differences := machine.version_differences(self._versions, report.versions or {})
        ):
            raise RunFailedError(
                f"The node {report.node_ip} does not match the driver's: {'; '.join(differences)}. "
                "Install the same on every node, as `ray up` does, and resume."
            )

    def replace_failed(self) -> list[Worker]:
        """Replaces the workers that died, hung or raised, and returns them."""
        self._furthest = max(self._furthest, self._run.steps_stored + self._run.updates)
        limits = self._plan.config.recovery
        if (
            cause := self.store.failure(limits.heartbeat_seconds, self._awake_clock)
        ) and self.store.server:
            self._note_restart("redis", "Redis", cause, None)
            self.store.server.restart()
        for worker in self.workers.values():
            waited = self._awake_clock.since_last_pause(time.monotonic() - worker.born_at)
            if worker.report is None and worker.failure is None and waited > limits.startup_seconds:
                raise RunFailedError(self._explain_missing(worker))
        failed = [worker for worker in self.workers.values() if worker.failure]
        if failed:
            self.placement.refresh()
        if not self.placement.is_alive(self._cluster.driver_node):
            raise RunFailedError(
                "Ray's raylet on the driver's node has died, and its workers with it. Look for a "
                "lack of memory, then use `paceline resume`."
            )
        if lost_learners := [worker for worker in failed if worker.role == "learner"]:
            self._replace_learners(lost_learners)
        others = [worker for worker in failed if worker.role != "learner"]
        stalls = self.dismiss(*others)
        for worker in others:
            if worker in stalls:
                self._note_stall(worker, stalls[worker])
            else:
                self._note_loss(worker)
        for worker in others:
            if not (worker.leaving or worker.role == "relay"):  # The scaler places those.
                self.spawn(worker.role, worker.index)
        return failed

    def _note_loss(self, worker: Worker) -> None:
        assert worker.failure is not None
        cause, trace = worker.failure
        if trace is None and worker.node not in self._nodes_heard_from:
            self.placement.suspect(worker.node)
        self._log(worker, f"Lost, because {trace or cause}")
        is_own_error = PeerLostError.__name__ not in cause
        self._note_restart(worker.role, worker.name, cause, trace if is_own_error else None)

    def _note_stall(self, worker: Worker, message: str) -> None:
        self._log(worker, f"Lost. {message}")
        self._policy.note_stall(worker.name, message)
        self._note_restart(worker.role, worker.name, message, None)

    def _replace_learners(self, lost: list[Worker]) -> None:
        """Replaces all learners, which fail and restart as one. A learner that only lost touch with
        another is not to blame."""
        self._note_loss(min(lost, key=lambda w: PeerLostError.__name__ in str(w.failure)))
        self.dismiss(*self.of_role("learner"))
        incarnation = self._new_incarnation()
        for index in range(self._plan.config.learner.count):
            self.spawn("learner", index, incarnation)

    def _explain_missing(self, worker: Worker) -> str:
        needs = {kind: worker.options.get(f"num_{kind.lower()}s", 0) for kind in ("CPU", "GPU")}
        free = ray.available_resources()
        lacking = [
            f"it needs {amount:g} {kind}, and the cluster has {free.get(kind, 0):g} free"
            for kind, amount in needs.items()
            if amount > free.get(kind, 0)
        ]
        return (
            f"Ray did not start the {worker.name} within recovery.startup_seconds="
            f"{self._plan.config.recovery.startup_seconds:g}: "
            f"{'; '.join(lacking) or 'no node took it'}. Check `ray status`."
        )

    def _note_restart(self, role: str, name: str, cause: str, trace: str | None) -> None:
        self._policy.note(name, cause, trace, self._furthest)
        self._run.restarts[role] += 1
        log.warning("Replacing %s: %s", name, cause)

    def dismiss(self, *workers: Worker) -> dict[Worker, str]:
        """Ends the workers. Returns the message of each one whose renderer had stalled."""
        for worker in workers:
            worker.kill()
            del self.workers[worker.role, worker.index]
            self.placement.remove((worker.role, worker.index))
        actors = [worker for worker in workers if worker.role == "actor"]
        self.roster |= {actor.index: actor.incarnation + 1 for actor in actors}
        failed_evaluators = [w for w in workers if w.role == "evaluator" and w.failure]
        left = self._exit_records.of([*actors, *failed_evaluators])
        for actor in actors:  # Of one whose node is gone, only the last report is known.
            steps = left[actor].steps
            self._steps_of_departed += actor.news.get("steps", 0) if steps is None else steps
        return {worker: record.stall for worker, record in left.items() if record.stall}

    def _log(self, worker: Worker, line: str, level: int = logging.INFO) -> None:
        append_log(self._logs, worker.name.replace(" ", "-"), line)
        if level >= logging.WARNING:
            log.log(level, "%s: %s", worker.name, line)

    def _log_long_wait(self, worker: Worker) -> None:
        patience, now = self._plan.config.recovery.report_wait_seconds, time.monotonic()
        if now - self._wait_logged_at.get(worker.name, -patience) < patience:
            return
        report = worker.report
        silence = self._awake_clock.since_last_pause(worker.silent_seconds)
        if silence > patience:
            what = "a heartbeat from" if report and report.ready else "the start of"
            log.warning("The supervisor has waited %.0f s for %s %s.", silence, what, worker.name)
        elif report and report.waiting and report.waiting[1] > patience:
            line = f"{worker.name} has waited {report.waiting[1]:.0f} s for {report.waiting[0]}."
            self._log(worker, line)
            # An actor that waits is usually just being paced.
            log.log(logging.INFO if worker.role == "actor" else logging.WARNING, "%s", line)
        else:
            return
        self._wait_logged_at[worker.name] = now

    def close(self) -> None:
        workers = self.workers.values()
        answering = {w.node for w in workers if w.unanswered_seconds < _SILENT_NODE_SECONDS}
        self._exit_records.silent_nodes |= {worker.node for worker in workers} - answering
        try:
            self.dismiss(*workers)
        finally:
            self._awake_clock.close()
            self.store.close()
            if self._rendezvous is not None:
                self._rendezvous.close()
            if self.placement.is_alive(self._cluster.driver_node):
                self.reservations.keep_only(set())
