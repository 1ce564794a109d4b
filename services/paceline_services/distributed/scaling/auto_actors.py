"""`--actors auto` in a live run: feeds measurements to the chooser, and publishes what it chose."""

import logging
from bisect import bisect_left
from dataclasses import asdict
from functools import cached_property

from paceline_actors.config import MOST_ACTORS
from paceline_base.errors import InputError
from paceline_base.names import counted
from paceline_services.distributed.scaling.cost_meter import CostMeter
from paceline_services.distributed.supervising.fleet import Fleet
from paceline_services.planning.actor_choice import ActorChooser, Choice
from paceline_services.planning.memory import actor_bytes, with_actors
from paceline_services.planning.plan import RunPlan
from paceline_services.records.run_state import RunState
from paceline_services.system import machine

log = logging.getLogger(__name__)
_ACTOR_MEMORY_SHARE = 0.2  # Of one machine, most of which is replay's.
# With less slack for each environment, grants and so chunks would be under four steps long.
_SLACK_STEPS_PER_ENV = 8
# Widening leaves each environment many whole episodes in the run, and several windows in replay.
_FEWEST_STEPS_PER_ENV, _WINDOWS_HELD = 10_000, 4
_WINDOWS_BEFORE_WARNING = 3
# For a GPU, actors start wide: their environments share a forward pass, a copy of the weights, and
# a read-back of frames, each of which would otherwise interrupt the learner or take a core.
_FIRST_GPU_ACTORS, _FIRST_GPU_ENVS = 4, 4


class AutoActors:
    def __init__(self, plan: RunPlan, run: RunState, fleet: Fleet, meter: CostMeter) -> None:
        self._plan, self._run, self._fleet, self._meter = plan, run, fleet, meter
        first = self._first_choice()
        self._chooser = ActorChooser(first, plan.config.actor.envs == "auto", self._most_actors)
        self._was_steady = False
        self._windows_short_of_cores = 0
        self._apply(first)

    def _first_choice(self) -> Choice:
        config, run = self._plan.config, self._run
        actors, envs, may_widen = run.actors, config.actor.first_envs, config.actor.envs == "auto"
        if run.actor_choice is not None:  # The run is resumed.
            envs = run.actor_choice["envs"] if may_widen else envs
        elif not run.updates and config.learner.is_gpu_paced:
            # Actors start for nothing while the learner warms up and compiles. Later it would wait.
            actors = min(_FIRST_GPU_ACTORS, config.actor.core_budget or _FIRST_GPU_ACTORS)
            if may_widen and actors <= self._most_actors(_FIRST_GPU_ENVS)[0]:
                envs = _FIRST_GPU_ENVS
        return Choice(max(min(actors, self._most_actors(envs)[0]), 1), envs)

    def _cores(self) -> int:
        cores = self._fleet.usable_cores()
        return min(cores, self._plan.config.actor.core_budget or cores)

    @property
    def actors_to_reserve(self) -> int:
        """How many actors' cores to ask a cluster for. Its autoscaler adds nodes for the rest."""
        choice = self._chooser.choice
        if choice.limit != "cores" or self._plan.config.actor.core_budget:
            return choice.actors
        most = self._most_actors(choice.envs)[0]
        return max(choice.actors, min(choice.actors_needed or 0, most))

    def step(self) -> None:
        fleet, config = self._fleet, self._plan.config
        workers = fleet.workers.values()  # Any that starts takes seconds of a core from the rest.
        is_steady = bool(fleet.workers["learner", 0].news.get("updates_made")) and all(
            worker.serving and not worker.leaving for worker in workers
        )
        is_steady &= self._run.steps_stored < self._plan.pace.total_steps
        # The reports that first show a steady state still hold the cost of reaching it.
        was_steady, self._was_steady = self._was_steady, is_steady
        if not (is_steady and was_steady):
            self._meter.restart()
        elif costs := self._meter.take_costs(-(-config.episodes_per_mark // config.eval.envs)):
            self._apply(self._chooser.choose(costs, self._cores()))

    def _apply(self, choice: Choice) -> None:
        run, fleet = self._run, self._fleet
        if choice.limit and (choice.actors, choice.envs) != (run.actors, fleet.actor_envs):
            sizes = counted(choice.actors, "actor"), counted(choice.envs, "environment")
            log.info("Scaling to %s of %s: %s.", *sizes, choice.reason)
        run.set_actors(choice.actors)
        run.actor_choice, fleet.actor_envs = asdict(choice), choice.envs
        self._windows_short_of_cores += choice.limit == "cores" and choice.cores_needed is not None
        is_due = self._windows_short_of_cores == _WINDOWS_BEFORE_WARNING
        if is_due and self._plan.config.learner.is_gpu_paced:
            self._windows_short_of_cores += 1
            log.warning("There are too few cores to keep the GPU busy: %s.", choice.reason)

    @cached_property
    def _most_first_width_actors(self) -> int:
        """The largest number of actors, none of them widened, that replay's settings can serve."""

        def is_refused(count: int) -> bool:
            try:
                with_actors(self._plan.config, self._plan.facts.spec, count)
            except InputError:
                return True
            return False

        return bisect_left(range(1, MOST_ACTORS + 1), True, key=is_refused)

    @cached_property
    def _most_envs_after_warmup(self) -> int:
        """The most environments of all actors together, once the warm-up no longer limits them."""
        plan, replay = self._plan, self._plan.config.replay
        window_steps = plan.learner.held_steps + plan.facts.spec.frame_stack
        return min(
            plan.pace.total_steps // _FEWEST_STEPS_PER_ENV,
            replay.capacity // (_WINDOWS_HELD * replay.shards * window_steps),
        )

    def _most_actors(self, envs: int) -> tuple[int, str]:
        config, pace = self._plan.config, self._plan.pace
        most_envs = self._most_first_width_actors * config.actor.first_envs
        if self._run.updates and envs > config.actor.first_envs:
            most_envs = max(most_envs, self._most_envs_after_warmup)
        limits = {"replay's warm-up and capacity allow no more actors": most_envs // envs}
        if pace.updates_per_step is not None:
            by_slack = pace.slack_steps // (_SLACK_STEPS_PER_ENV * envs)
            limits[f"replay.slack_steps={pace.slack_steps} lets no more work at once"] = by_slack
        if self._fleet.placement.is_private:
            by_memory = int(_ACTOR_MEMORY_SHARE * machine.memory_bytes() / actor_bytes(config))
            limits["the memory holds no more actors"] = by_memory
        reason = min(limits, key=limits.__getitem__)
        return limits[reason], reason
