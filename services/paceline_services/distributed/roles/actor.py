"""An actor's loop: step within the allowance, deliver chunks, follow the weights."""

import os
import threading
import time
from typing import Any

from paceline_actors.actor import Actor
from paceline_actors.envs.factory import make_group
from paceline_actors.gl import probe_gl
from paceline_learner.hardware.allocator import keep_freed_memory
from paceline_replay.pacing import Progress
from paceline_services.acting.remote_player import Question, RemotePlayer, Reply
from paceline_services.distributed.calls import CurrentStore, Proxy
from paceline_services.distributed.messages import Assignment
from paceline_services.distributed.roles.base import Role, Vitals
from paceline_services.distributed.step_counter import StepCounter
from paceline_services.planning.seeds import whole_seeds
from paceline_services.system import machine
from paceline_services.weights.blob import Version
from paceline_services.weights.channel import Channel, Orders
from paceline_services.weights.store import BELL_SECONDS, UnavailableError

_REPEAT_PROGRESS_SECONDS = 1.0
_SERVER = "the inference server"
_ALLOWANCE = "an allowance from the learner"


class ActorRole(Role):
    def __init__(self, assignment: Assignment, vitals: Vitals) -> None:
        super().__init__(assignment, vitals)
        plan, config = self.plan, self.plan.config
        index, incarnation = assignment.index, assignment.incarnation
        self._player: Any
        if config.actor.inference == "server":
            self._player = RemotePlayer(plan, index, incarnation, assignment.envs, self._ask_server)
        else:
            import torch

            from paceline_services.acting.actor_player import actor_player

            torch.set_num_threads(assignment.threads)
            self._player = actor_player(plan, index, incarnation)
        keep_freed_memory()  # Each pull of the weights fills buffers of their size.
        seeds = whole_seeds(plan.seed("envs", index, incarnation), assignment.envs)
        probes_here = plan.task.uses_mujoco and "MUJOCO_GL" not in os.environ
        envs = make_group(plan.task, config.env, seeds)
        if envs.env_spec != plan.facts.spec:
            raise ValueError(
                f"{plan.task} is {envs.env_spec} here, but {plan.facts.spec} at the driver"
            )
        self._renderer = str(probe_gl()) if probes_here else None
        self._actor = Actor(
            envs,
            self._player,
            index,
            incarnation,
            plan.pace.chunk_steps,
            compress=config.replay.compress,
            priority_rule=plan.priority_rule,
        )
        self._step_counter = StepCounter(assignment.run_token, index, incarnation)
        self._channel = Channel(CurrentStore(vitals, vitals.waits_for), assignment.run_token)
        self._version: Version | None = None
        self._orders = Orders(0, 0, {})
        self._allowance = self._delivered = self._summed_lag_updates = 0
        self._reported: tuple[Progress | None, float] = (None, 0.0)
        self._stopped = False
        self._thread_id = threading.get_native_id()

    def run(self) -> None:
        actor, vitals = self._actor, self.vitals
        while not vitals.control.actors_wanted:
            vitals.nap("its first orders")
        steps_since_sync = 0
        while True:
            try:
                self._deliver()
                if self._reason_to_wait() is None:
                    with vitals.watch("actor_step"):
                        assert self._version is not None
                        try:
                            actor.step(self._orders.steps_stored, self._version.updates)
                        finally:
                            self._step_counter.set(actor.steps)
                    vitals.beat()
                    self._summed_lag_updates += self._lag_updates() * len(actor.envs)
                    steps_since_sync += 1
                    is_due = steps_since_sync >= self.plan.pace.chunk_steps
                    if is_due and actor.steps < self._allowance:  # Or else it flushes first.
                        self._deliver()
                        self._sync()
                        steps_since_sync = 0
                    continue
                with vitals.watch("actor_step"):
                    actor.flush()
                self._deliver()
                if self._is_dismissed():
                    break
                self._sync()
                steps_since_sync = 0
                if reason := self._reason_to_wait():
                    self._wait_for(reason)
            except UnavailableError as error:
                with vitals.watch("actor_wait"):
                    vitals.nap(str(error))
        actor.envs.close()
        vitals.beat()
        self._stopped = True

    def _wait_for(self, what: str) -> None:
        with self.vitals.watch("actor_wait"):
            if what == _ALLOWANCE and not self._is_dismissed():
                self.vitals.waits_for(what)
                self.vitals.excuse(BELL_SECONDS)
                if self._channel.wait_for_orders(self._actor.index):
                    return
            self.vitals.nap(what)

    def _is_dismissed(self) -> bool:
        return self.assignment.index in self.vitals.control.leaving

    def _lag_updates(self) -> int:
        return max(0, self._orders.updates - self._version.updates) if self._version else 0

    def _reason_to_wait(self) -> str | None:
        if self._is_dismissed() or self._actor.steps >= self._allowance:
            return _ALLOWANCE
        if self._version is None or self._lag_updates() > self.plan.config.weights.max_lag_updates:
            return "fresh weights from the learner"
        return None

    def _deliver(self) -> None:
        """Sends the waiting chunks. Each shard gets its own in order, which is what lets it
        recognise a retry."""
        outbox = self._actor.outbox
        while outbox:
            shards = self.vitals.control.shards
            index = outbox[0].shard(len(shards))
            chunks = [chunk for chunk in outbox if chunk.shard(len(shards)) == index]
            with self.vitals.watch("actor_send"):
                Proxy(shards[index], f"shard {index}", self.vitals.waits_for).insert_all(chunks)
            others = [chunk for chunk in outbox if chunk.shard(len(shards)) != index]
            outbox.clear()
            outbox.extend(others)
            self._delivered += sum(chunk.steps for chunk in chunks)

    def _sync(self) -> None:
        with self.vitals.watch("actor_sync"):
            self._player.set_rank(self._actor.index, self.vitals.control.actors_wanted)
            self._report_progress()
            relay = self.vitals.node if self.vitals.node in self.vitals.control.relays else None
            version, orders = self._channel.poll(self._actor.index, relay)
            if orders is not None:
                self._orders = orders
                incarnation, allowance = orders.allowances.get(self._actor.index, (None, 0))
                if incarnation == self._actor.incarnation:
                    self._allowance = max(self._allowance, allowance)
            will_act = self._actor.steps < self._allowance
            if isinstance(self._player, RemotePlayer):
                self._version = version  # The server fetches them.
            elif will_act and version != self._version:
                self._version = self._channel.fetch_weights(self._player.load_part, relay)

    def _ask_server(self, question: Question) -> Reply:
        server = Proxy(self.vitals.control.inference, _SERVER, self.vitals.waits_for)
        if (reply := server.ask(question, self._version)) is None:
            raise UnavailableError(f"weights for {_SERVER}")
        return reply

    def _report_progress(self) -> None:
        envs = self.assignment.envs
        progress = Progress(self._actor.incarnation, self._delivered, self._allowance, envs)
        last, sent_at = self._reported
        if progress != last or time.monotonic() - sent_at > _REPEAT_PROGRESS_SECONDS:
            self._channel.report_progress(self._actor.index, progress)
            self._reported = (progress, time.monotonic())

    def news(self) -> dict[str, Any]:
        episodes = self._actor.episodes
        return {
            "stopped": self._stopped,  # First: if it is set, the counts below are final.
            "steps": self._actor.steps,
            "delivered": self._delivered,
            "lag_updates": self._summed_lag_updates,
            "core_wait_seconds": machine.core_wait_seconds(self._thread_id),
            "episodes": [episodes.popleft() for _ in range(len(episodes))],
            "renderer": self._renderer,
        }
