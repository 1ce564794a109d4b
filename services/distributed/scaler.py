"""Keeps the right number of actors on the right nodes. An actor that leaves delivers every step."""

import logging
import time

from paceline_base.errors import InputError
from services.distributed.fleet import Fleet
from services.planning.plan import RunPlan, check_workers_fit, plan_pace
from services.records.recorder import Recorder
from services.system import machine

log = logging.getLogger(__name__)
_LOOK_AT_NODES_SECONDS = 3.0


class Scaler:
    def __init__(self, plan: RunPlan, fleet: Fleet, recorder: Recorder) -> None:
        self._plan = plan
        self._fleet = fleet
        self._recorder = recorder
        self._looked_at = time.monotonic()
        self._warn_if_crowded()

    def step(self) -> None:
        self._take_request()
        fleet, wanted = self._fleet, self._recorder.actors
        for actor in fleet.of_role("actor"):
            actor.leaving |= actor.index >= wanted
            if actor.leaving and actor.news.get("stopped"):
                fleet.dismiss(actor)
        for index in range(wanted):
            if ("actor", index) not in fleet.workers:
                fleet.spawn("actor", index)
        if time.monotonic() - self._looked_at > _LOOK_AT_NODES_SECONDS:
            self._looked_at = time.monotonic()
            self._rebalance()

    def _take_request(self) -> None:
        request = self._recorder.directory.take_scale_request()
        if request is None:
            return
        config, error = self._plan.config, None
        try:
            actor = config.actor.model_copy(update={"count": request["actors"]})
            plan_pace(scaled := config.model_copy(update={"actor": actor}))
            if self._fleet.placement.node_count == 1:
                check_workers_fit(scaled, machine.memory_bytes())
        except InputError as refusal:
            error = str(refusal)
        else:
            log.info("Scaling from %d to %d actors.", self._recorder.actors, actor.count)
            self._recorder.set_actors(actor.count)
            self._warn_if_crowded()
        self._recorder.setup["scale_reply"] = {"id": request["id"], "error": error}

    def _rebalance(self) -> None:
        """Nodes that join late, such as replacements for pre-empted ones, get their share."""
        placement, actors = self._fleet.placement, self._fleet.of_role("actor")
        placement.refresh()
        nodes = [actor.node for actor in actors]
        settled = not any(actor.leaving for actor in actors)
        if settled and (full := placement.overfull_node(nodes)):
            mover = next(actor for actor in reversed(actors) if actor.node == full)
            log.info("Moving %s to a node with more room.", mover.name)
            mover.leaving = True

    def _warn_if_crowded(self) -> None:
        actors, cores = self._recorder.actors, self._fleet.placement.cores
        self._recorder.setup["cores"] = cores
        if actors > cores:
            log.warning("There are more actors (%d) than cores (%d).", actors, cores)
