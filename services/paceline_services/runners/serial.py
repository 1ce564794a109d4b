"""The serial runner: every role in one process, bit-for-bit repeatable on a CPU."""

import logging
import threading
from contextlib import ExitStack
from typing import Any

from torch.nn.utils import get_total_norm

from paceline_actors.actor import Actor
from paceline_actors.envs.factory import make_list
from paceline_actors.envs.vector_resume import ResumableVector
from paceline_actors.envs.vector_task import VectorTask
from paceline_replay.pacing import Pacer, Progress
from paceline_services.acting.assembly import make_actor, make_actor_player
from paceline_services.acting.device_choice import move_if_able, move_or_refuse
from paceline_services.acting.player import Player
from paceline_services.checkpoints.shard_service import ShardService
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.seeds import whole_seeds
from paceline_services.records.recorder import Recorder
from paceline_services.records.run_state import RunState
from paceline_services.runners.in_process import InProcessRunner

log = logging.getLogger(__name__)


class SerialRunner(InProcessRunner):
    _shards: list[ShardService]

    def __init__(
        self,
        plan: RunPlan,
        run: RunState,
        recorder: Recorder,
        checkpoints: Checkpoints,
        stop: threading.Event,
    ) -> None:
        super().__init__(plan, run, recorder, checkpoints, stop)
        self._pacer = Pacer(plan.pace)
        self._actors: list[Actor] = []
        self._players: list[Player] = []
        self._updates_since_collection = 0

    def _build(self, cleanup: ExitStack) -> None:
        plan, config, checkpoint = self._plan, self._plan.config, self._checkpoints.current
        exact = checkpoint.run.get("serial") if checkpoint else None
        if exact and exact["shape"] != self._shape():
            exact = None
        next_incarnation = checkpoint.run["next_incarnation"] if checkpoint else 0
        self._incarnation = next_incarnation - 1 if exact else next_incarnation

        shards = config.replay.shards
        self._shards = [
            ShardService(plan.for_shards, index, self._incarnation) for index in range(shards)
        ]
        for index, shard in enumerate(self._shards):
            self._checkpoints.restore_shard(shard, index, shards)
            if not exact:
                shard.close_episodes()
        self._build_learner(self._incarnation)
        self._build_evaluator(cleanup)
        for index in range(config.actor.first_count):
            self._add_actor(index, exact["actors"][index] if exact else None, cleanup)
        if saved_learner := self._checkpoints.read_learner():
            self._updater.restore(saved_learner)
        if exact:
            self._source.restore(exact["sampler"])
            self._updates_since_collection = exact["updates_since_collection"]
            self._pacer = Pacer(plan.pace, exact.get("last_grants"))
        self._count()
        self._recorder.setup |= {"runner": "serial", "weight_store": "embedded (in process)"}
        self._recorder.actors_running = config.actor.first_count

    def _shape(self) -> list[int]:
        return [self._plan.config.actor.first_count, self._plan.config.replay.shards]

    def _add_actor(self, index: int, saved: dict[str, Any] | None, cleanup: ExitStack) -> None:
        plan, config, incarnation = self._plan.for_acting, self._plan.config, self._incarnation
        seeds = whole_seeds(plan.seed("envs", index, incarnation), config.actor.first_envs)
        made = make_list(plan.task, config.env, seeds)
        envs = ResumableVector(made) if isinstance(made, VectorTask) else made
        cleanup.callback(envs.close)
        policy = make_actor_player(plan, index, incarnation)
        if self._run.actor_device == "cuda":
            self._move_to_gpu(policy)
        if saved:
            policy.restore(saved["policy"])
        state = saved["actor"] if saved else None
        self._actors.append(make_actor(plan, envs, policy, index, incarnation, state))
        self._players.append(policy)

    def _move_to_gpu(self, player: Player) -> None:
        if self._plan.config.actor.device == "cuda":
            move_or_refuse(player, self._updater.device, "actor.device")
        elif problem := move_if_able(player, self._updater.device):
            log.warning("Actors stay on the CPU: %s.", problem)
            self._run.actor_device = "cpu"

    def _give_actors_weights(self) -> None:
        learner = self._updater.learner
        if self._run.actor_device == "cpu":
            weights = learner.acting_weights()
            for player in self._players:
                player.load(weights)
            return
        if not get_total_norm([*learner.agent.acting.parameters()]).isfinite():
            learner.acting_weights()  # It raises, and names what has diverged.
        for player in self._players:
            player.share_weights(learner.agent.acting)

    def _count(self) -> None:
        self._run.shards = [shard.stats() for shard in self._shards]
        self._run.steps_stored = sum(stats.steps_stored for stats in self._run.shards)
        self._run.updates = self._updater.learner.updates

    def _is_finished(self) -> bool:
        run = self._run
        return run.evaluations.complete and run.steps_stored >= self._plan.pace.total_steps

    def _turn(self) -> None:
        pace, run, evaluations = self._plan.pace, self._run, self._run.evaluations
        stored, updates, last_mark = run.steps_stored, run.updates, evaluations.last_mark
        # With no ratio to keep, updates and collection take turns.
        its_turn = pace.updates_per_step is not None or self._updates_since_collection == 0
        drawable = sum(stats.drawable for stats in run.shards)
        if evaluations.pending:
            self._evaluate()
        elif pace.mark_reached(stored, updates, last_mark):
            blob = self._updater.acting_weights().blob
            evaluations.add(pace.next_mark(last_mark), stored, blob, run.wall_seconds)
        elif its_turn and drawable and updates < pace.updates_due(stored, last_mark):
            self._updates_since_collection += self._update()
        else:
            self._collect(drawable)

    def _collect(self, drawable: int) -> None:
        run, recorder = self._run, self._recorder
        stored, updates = run.steps_stored, run.updates
        reports = {
            a.index: Progress(a.incarnation, a.steps, a.steps, len(a.envs)) for a in self._actors
        }
        self._pacer.observe(dict.fromkeys(reports, self._incarnation), reports)
        self._pacer.grant(stored, drawable, updates, run.evaluations.last_mark)
        self._give_actors_weights()
        for actor in self._actors:
            with self._watch("actor_step"), self._hangs.stepping():
                actor.allowance = self._pacer.allowances[actor.index][1]
                while actor.steps < actor.allowance:
                    actor.step(stored, updates)
                    self._hangs.stepped()
                actor.flush()
            with self._watch("actor_send"):
                while actor.outbox:
                    block = actor.outbox.popleft()
                    with self._histograms.timing("insert_seconds"):
                        self._shards[block.shard(len(self._shards))].insert(block)
                    self._histograms.observe("policy_lag_updates", 0, block.steps)
            recorder.add_steps(actor.index, actor.steps - reports[actor.index].delivered)
            recorder.add_episodes(actor.episodes.take())
            recorder.add_step_totals(actor.meter.take())
        self._updates_since_collection = 0
        self._count()
        self._source.sampler.refresh()

    def _save(self) -> None:
        serial = {
            "shape": self._shape(),
            "sampler": self._source.state(),
            "updates_since_collection": self._updates_since_collection,
            "last_grants": self._pacer.last_grants,
            "actors": [
                {"actor": actor.state(), "policy": policy.state()}
                for actor, policy in zip(self._actors, self._players, strict=True)
            ],
        }
        self._checkpoint(
            self._shards, {"serial": serial, "next_incarnation": self._incarnation + 1}
        )
