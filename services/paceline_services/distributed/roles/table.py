"""Every kind of worker: what it needs, where it runs and how it restarts."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from paceline_services.planning.plan import RunPlan
from paceline_services.store.interface import MEMORY_STORE_THREADS

# Ray lowers every worker's priority. With this, a role gets a core before any actor does.
_NORMAL_PRIORITY = {"RAY_worker_niceness": "0"}


@dataclass(frozen=True)
class RoleKind:
    path: str  # By name, so that a process imports what its own role needs and nothing else.
    part_of_plan: Callable[[RunPlan], Any]
    count: Callable[[RunPlan], int] = lambda plan: 1  # At the start.
    is_spread: bool = False  # Over the emptiest nodes. Otherwise it runs on the learner's.
    sees_roster: bool = False  # And the marks. They change often, so few roles are told.
    is_restored: bool = False  # From the last checkpoint, when it starts or is replaced.
    is_numbered: bool = False  # In its name, even if there is only one.
    concurrent_calls: int = 1
    variables: dict[str, str] = field(default_factory=dict)


ROLES = {
    "learner": RoleKind(
        "paceline_services.distributed.roles.learner:learner_role",
        lambda plan: plan.for_learning,
        lambda plan: plan.config.learner.count,
        sees_roster=True,
        is_restored=True,
        concurrent_calls=2,  # A save waits for the update; a poll must not.
        # Only glibc's main arena can keep large blocks, and updates run on another thread.
        variables=_NORMAL_PRIORITY | {"MALLOC_ARENA_MAX": "1"},
    ),
    "store": RoleKind(
        "paceline_services.distributed.roles.passive:StoreRole",
        lambda plan: None,
        lambda plan: 0 if plan.data else 1,
        concurrent_calls=MEMORY_STORE_THREADS,
    ),
    "shard": RoleKind(
        "paceline_services.distributed.roles.passive:ShardRole",
        lambda plan: plan.for_shards,
        lambda plan: 0 if plan.data else plan.config.replay.shards,
        sees_roster=True,
        is_restored=True,
        is_numbered=True,
        variables=_NORMAL_PRIORITY,
    ),
    "inference": RoleKind(
        "paceline_services.distributed.roles.inference:InferenceRole",
        lambda plan: plan.for_acting,
        lambda plan: int(plan.config.actor.inference == "server"),
        variables=_NORMAL_PRIORITY,
    ),
    "relay": RoleKind(
        "paceline_services.distributed.roles.relay:RelayRole",
        lambda plan: None,
        lambda plan: 0,  # One joins the first actor on each other node.
        is_numbered=True,
        variables=_NORMAL_PRIORITY,
    ),
    "actor": RoleKind(
        "paceline_services.distributed.roles.actor:ActorRole",
        lambda plan: plan.for_acting,
        # Under `auto` the scaler starts them, since a resumed run has as many as it had.
        lambda plan: 0 if plan.data or plan.config.actor.is_auto else plan.config.actor.first_count,
        is_spread=True,
        is_numbered=True,
    ),
    "evaluator": RoleKind(
        "paceline_services.distributed.roles.evaluator:EvaluatorRole",
        lambda plan: plan.for_evaluation,
        lambda plan: int(plan.config.has_policy),  # The pool of evaluators starts any others.
        is_spread=True,
    ),
}
