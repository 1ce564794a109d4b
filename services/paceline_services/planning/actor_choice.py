"""`--actors auto`: from what a step and an update cost, to how many actors a run has, and how wide.

It knows nothing of Ray. It works from costs for each step, which do not depend on which side waits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from paceline_base.names import counted

_USABLE_CORE_SHARE = 0.9  # The rest is for Ray's own processes and Redis.
_HEADROOM = 1.3  # Actors that are added could supply this many times what the learner takes.
_LEAST_SUPPLY, _MOST_SUPPLY = 1.1, 2.0  # Between these multiples, the count is left as it is.
_MOST_CROWDING = 1.25  # So many times the actors that have cores are tolerated.
_WINDOWS_TO_BE_SURE = 3
_WIDTHS = (1, 4, 8, 32, 128, 512, 2048)
# These are fractions of the actors' CPU time for a step. Widening restarts the actors, so it is
# tried only if it promises the first, and is undone unless it saves the second.
_LEAST_PROMISED_GAIN, _LEAST_WIDENING_GAIN = 0.1, 0.05
_MOST_ACTORS_PER_CORE = 8  # For environments that mostly wait, as on a remote simulator.


@dataclass(frozen=True)
class Costs:
    """What was measured over some seconds in which every actor and the learner were at work."""

    step_seconds: float  # An actor's time for one agent step, less any wait for a core.
    actor_cpu_seconds: float  # The actors' CPU time for one agent step.
    other_cpu_seconds: float  # That of the learner, shards and evaluators, for one agent step.
    fixed_cores: float  # Cores whose work does not grow with the rate of steps.
    demand_steps_per_second: float  # What the learner can consume. Infinite when free-running.
    wake_seconds: float = 0.0  # What a step also waits for a core, after it has slept.


@dataclass(frozen=True)
class Choice:
    actors: int
    envs: int  # Of each actor.
    limit: str | None = None  # `learner`, `cores` or `settings`, once there is a measurement.
    reason: str = "nothing has been measured yet"
    actors_needed: int | None = None  # To feed the learner, were there the cores.
    cores_needed: int | None = None


class ActorChooser:
    """Settles, since it never retries a count that proved too low or a width that did not pay."""

    def __init__(
        self, first: Choice, may_widen: bool, most_actors: Callable[[int], tuple[int, str]]
    ) -> None:
        """`most_actors` takes a width. It returns how many such actors fit, which may be none, and
        why no more do."""
        self.choice = first
        self._may_widen = may_widen
        self._most_actors = most_actors
        self._fewest = 1
        self._windows_with_too_many = self._windows_lacking_cores = 0
        self._has_shrunk = False
        self._before_widening: tuple[int, float] | None = None  # The width, and its CPU seconds.
        self._call_cpu_seconds = math.inf  # What all of an actor's environments share in one step.

    def choose(self, costs: Costs, cores: int) -> Choice:
        """Returns the choice after one more measurement, for a run that may use so many cores."""
        demand = costs.demand_steps_per_second
        step_cpu_seconds = costs.actor_cpu_seconds + costs.other_cpu_seconds
        affordable = max(_USABLE_CORE_SHARE * cores - costs.fixed_cores, 0) / step_cpu_seconds
        # More actors make up for waits only while there is CPU time to spare.
        step_seconds = costs.step_seconds + costs.wake_seconds * (affordable >= demand)
        busy_actors = demand * step_seconds
        with_cores = math.ceil(min(affordable * step_seconds, _MOST_ACTORS_PER_CORE * cores))
        envs = self._width(costs, lacks_cores=affordable < demand)
        most, setting = self._most_actors(envs)
        actors, most = self.choice.actors, max(most, 1)
        if envs == self.choice.envs:  # Otherwise these costs are no longer those of the actors.
            actors = self._count(busy_actors, max(with_cores, 1))
        actors = min(actors, most)
        supply = f"an actor makes {1 / step_seconds:,.0f} steps a second"
        if math.isinf(demand):
            limit = "settings" if actors == most else "cores"
            filled = setting if actors == most else f"the run fills its {counted(cores, 'core')}"
            self.choice = Choice(actors, envs, limit, f"{supply}, and {filled}")
            return self.choice
        needed = math.ceil((demand * step_cpu_seconds + costs.fixed_cores) / _USABLE_CORE_SHARE)
        limit, reason = (
            "learner",
            f"the learner can take {demand:,.0f} steps a second, and {supply}",
        )
        if affordable < demand and affordable * costs.step_seconds < most:
            limit = "cores"
            reason += f". The run has {counted(cores, 'core')}, and would need {needed} to feed it"
        elif actors == most < busy_actors:
            limit, reason = "settings", f"{reason}, but {setting}"
        self.choice = Choice(
            actors, envs, limit, reason, math.ceil(_HEADROOM * busy_actors), needed
        )
        return self.choice

    def _count(self, busy_actors: float, with_cores: int) -> int:
        """`busy_actors` is how many would feed the learner if none ever waited."""
        actors, wanted = self.choice.actors, math.ceil(min(_HEADROOM * busy_actors, with_cores))
        if actors < _LEAST_SUPPLY * busy_actors and wanted > actors:
            self._windows_with_too_many = 0
            self._fewest = actors + 1 if self._has_shrunk else self._fewest
            return wanted
        are_too_many = actors > min(_MOST_SUPPLY * busy_actors, _MOST_CROWDING * with_cores)
        self._windows_with_too_many = (self._windows_with_too_many + 1) * are_too_many
        fewer = max(wanted, self._fewest)
        if self._windows_with_too_many < _WINDOWS_TO_BE_SURE or fewer >= actors:
            return actors
        self._windows_with_too_many, self._has_shrunk = 0, True
        return fewer

    def _width(self, costs: Costs, lacks_cores: bool) -> int:
        """A wider actor shares a forward pass among more steps, which may leave cores for more."""
        envs, before = self.choice.envs, self._before_widening
        self._before_widening = None
        if before:
            saved_seconds = before[1] - costs.actor_cpu_seconds
            if saved_seconds < _LEAST_WIDENING_GAIN * before[1]:
                self._may_widen = False
                return before[0]
            self._call_cpu_seconds = saved_seconds / (1 / before[0] - 1 / envs)
        wider = next((width for width in _WIDTHS if width > envs), None)
        # One measurement alone must not restart the actors.
        self._windows_lacking_cores = (self._windows_lacking_cores + 1) * lacks_cores
        if not (wider and self._may_widen) or self._windows_lacking_cores < _WINDOWS_TO_BE_SURE:
            return envs
        promised_seconds = self._call_cpu_seconds * (1 / envs - 1 / wider)
        if promised_seconds < _LEAST_PROMISED_GAIN * costs.actor_cpu_seconds:
            return envs
        if self.choice.actors > self._most_actors(wider)[0]:
            return envs
        self._before_widening = (envs, costs.actor_cpu_seconds)
        return wider
