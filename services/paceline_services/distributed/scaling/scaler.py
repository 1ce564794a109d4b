"""Keeps the right number of actors on the right nodes. An actor that leaves delivers every step."""

import logging
import time
from itertools import count

from paceline_base.errors import InputError
from paceline_services.distributed.scaling.auto_actors import AutoActors
from paceline_services.distributed.scaling.cost_meter import CostMeter
from paceline_services.distributed.supervising.fleet import Fleet
from paceline_services.planning.memory import check_workers_fit, with_actors
from paceline_services.planning.plan import RunPlan
from paceline_services.records.recorder import Recorder
from paceline_services.records.run_state import RunState
from paceline_services.system import machine

log = logging.getLogger(__name__)
_LOOK_AT_NODES_SECONDS = 3.0


class Scaler:
    def __init__(self, plan: RunPlan, run: RunState, fleet: Fleet, recorder: Recorder) -> None:
        self._plan = plan
        self._run = run
        self._fleet = fleet
        self._recorder = recorder
        self._looked_at = time.monotonic()
        self._actors_waiting = 0
        self.meter = CostMeter(plan.pace)
        self._auto: AutoActors | None = None
        if plan.config.actor.is_auto and not plan.data:
            self._auto = AutoActors(plan, run, fleet, self.meter)
        self._warn_if_crowded()

    def step(self) -> None:
        self._take_request()
        if self._auto is not None:
            self._auto.step()
        fleet, wanted = self._fleet, self._run.actors
        for actor in (actors := fleet.of_role("actor")):
            actor.leaving |= actor.index >= wanted or actor.envs != fleet.actor_envs
        fleet.dismiss(*(actor for actor in actors if actor.leaving and actor.news.get("stopped")))
        self._start_missing_actors()
        self._place_relays()
        if time.monotonic() - self._looked_at > _LOOK_AT_NODES_SECONDS:
            self._looked_at = time.monotonic()
            self._rebalance()

    def _start_missing_actors(self) -> None:
        fleet, wanted = self._fleet, self._run.actors
        asked_for = [("actor", index) for index in range(wanted)]
        reserved = self._auto.actors_to_reserve if self._auto else wanted
        hoped_for = [("actor", index) for index in range(wanted, reserved)]
        fleet.reservations.keep_only({*fleet.workers, *asked_for, *hoped_for})
        node = fleet.placement.learner_node
        waiting, resources = 0, fleet.placement.resources("actor", node)
        for key in [key for key in asked_for if key not in fleet.workers]:
            if waiting and not fleet.reservations.node_of(key):  # The one before found no room.
                fleet.reservations.reserve(key, resources, node)
                waiting += 1
            else:
                waiting += not fleet.spawn(*key)
        for key in hoped_for:
            fleet.reservations.reserve(key, resources, node)
        if waiting and not self._actors_waiting:
            log.warning("%d actors wait for the cluster to grow: it lacks the memory.", waiting)
        self._actors_waiting = waiting

    def _place_relays(self) -> None:
        """Keeps a relay on each node that has actors, other than the first learner's node."""
        fleet = self._fleet
        needed = set(fleet.nodes_of("actor")) - {fleet.workers["learner", 0].node}
        if self._plan.config.actor.inference == "server":  # Then no actor needs weights.
            needed.clear()
        for relay in fleet.of_role("relay"):
            if relay.node not in needed:
                fleet.dismiss(relay)
            needed.discard(relay.node)
        free_indices = (index for index in count() if ("relay", index) not in fleet.workers)
        for node in filter(fleet.placement.is_alive, sorted(needed)):
            fleet.spawn("relay", next(free_indices), node=node)

    def _take_request(self) -> None:
        request = self._recorder.directory.take_scale_request()
        if request is None:
            return
        error = None
        actor, asked = self._plan.config.actor, request["actors"]
        if actor.device == "cuda" and (asked == "auto" or asked > actor.first_count):
            error = (
                f"It has actor.device=cuda, and its GPU was divided for --actors {actor.count}. "
                "Stop the run, and resume it with another number."
            )
        elif asked == "auto":
            self._auto = self._auto or AutoActors(self._plan, self._run, self._fleet, self.meter)
        else:
            try:
                self._fix_count(asked)
            except InputError as refusal:
                error = str(refusal)
        self._recorder.setup["scale_reply"] = {"id": request["id"], "error": error}

    def _fix_count(self, actors: int) -> None:
        """The user's number ends `auto`, and with it any widening."""
        scaled = with_actors(self._plan.config, self._plan.facts.spec, actors)
        if self._fleet.placement.is_private:
            check_workers_fit(scaled, machine.memory_bytes())
        log.info("Scaling from %d to %d actors.", self._run.actors, actors)
        self._auto = self._run.actor_choice = None
        self._fleet.actor_envs = scaled.actor.first_envs
        self._run.set_actors(actors)
        self._warn_if_crowded()

    def _rebalance(self) -> None:
        """Nodes that join late, such as replacements for pre-empted ones, get their share."""
        placement, actors = self._fleet.placement, self._fleet.of_role("actor")
        placement.refresh()
        self._fleet.reservations.refresh()
        if placement.gpus["actor"]:  # Such actors stay where Ray found them a GPU.
            return
        if any(actor.leaving for actor in actors):
            return
        reserved = {a: self._fleet.reservations.node_of(("actor", a.index)) for a in actors}
        movers = [actor for actor, node in reserved.items() if node not in (None, actor.node)]
        if not movers and (full := placement.overfull_node()):
            movers = [actor for actor in actors if actor.node == full and not reserved[actor]][-1:]
        for mover in movers:
            log.info("Moving %s to a node with more room.", mover.name)
            mover.leaving = True

    def _warn_if_crowded(self) -> None:
        actors, cores = self._run.actors, self._fleet.placement.cores
        self._recorder.setup["cores"] = cores
        if actors > cores and self._auto is None:
            log.warning("There are more actors (%d) than cores (%d).", actors, cores)
