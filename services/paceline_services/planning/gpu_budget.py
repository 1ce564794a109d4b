"""All that a run holds on its learner's GPU, and how the memory that is left is divided."""

import math
from dataclasses import dataclass
from functools import cached_property

from paceline_actors.config import ActorConfig, EvalConfig
from paceline_base.errors import InputError
from paceline_learner.hardware.gpu_share import CONTEXT_BYTES, GATHER_BYTES, Footprint
from paceline_learner.plan import LearnerPlan
from paceline_replay.batch import BatchRequest
from paceline_replay.spec import EnvSpec
from paceline_services.planning.config import RunConfig
from paceline_services.planning.gpu_shares import GpuShares
from paceline_services.planning.schedule import learner_plan

MOST_GPU_EVALUATORS = 4  # Unless `eval.workers` asks for more. Each holds a CUDA context.
_ALLOCATOR_FACTOR = 1.4  # Freed blocks do not fit every later tensor of an update.
_WORKSPACE_BYTES = 600 * 10**6  # Those of cuBLAS and cuDNN, and the diagnostics' temporaries.
# Three snapshots of marks, the newest weights, those being published, and the frozen ones.
_POLICY_COPIES = 6
_GATHER_COPIES = 3  # A gather's temporaries, for each byte that it gives.
_STACK_COPIES = 6  # An actor's stacks, the policy's copy of them, and that copy as floats.
_SPARE_SHARE = 0.9  # The rest is for the allocator's gaps, and for actors' rendering contexts.
_SHARE_FOR_MORE_BATCHES = 0.25


@dataclass(frozen=True)
class BatchLimits:
    """How many updates' batches may be on the device at once."""

    in_flight: int  # Of updates that are queued on the GPU.
    ahead: int  # Drawn, for updates that are not queued yet.


# Twelve keep a GPU busy while the host is away, and still let pacing count real updates.
MOST_BATCHES = BatchLimits(in_flight=12, ahead=128)


def _gigabytes(size_bytes: float) -> str:
    return f"{math.ceil(size_bytes / 1e8) / 10:.1f} GB"


@dataclass(frozen=True)
class GpuBudget:
    learner: LearnerPlan
    actor: ActorConfig
    eval: EvalConfig
    has_policy: bool
    uses_ray: bool
    shares: GpuShares
    spec: EnvSpec
    footprint: Footprint
    asked_cache_bytes: int  # What `learner.frame_cache_gb` takes. The default takes only spare.

    @classmethod
    def of(
        cls, config: RunConfig, spec: EnvSpec, footprint: Footprint, cache_bytes: int
    ) -> "GpuBudget":
        return cls(
            *(learner_plan(config), config.actor, config.eval, config.has_policy, config.uses_ray),
            *(GpuShares.of(config), spec, footprint, cache_bytes),
        )

    @property
    def fewest(self) -> BatchLimits:
        """The limits with which a run starts, and below which it never goes."""
        ahead = (self.learner.learner.prefetch_batches or 2) if self.uses_ray else 1
        return BatchLimits(2, ahead)

    def divide(self, spare_bytes: int) -> tuple[BatchLimits, int]:
        """Returns the limits of batches and the default cache's size, given the memory that the
        first update has left."""
        usable = int(_SPARE_SHARE * spare_bytes) - _WORKSPACE_BYTES - self._policy_copies_bytes
        usable -= self._others_bytes(self._late_evaluators)
        limits = self.fewest
        allowed = self._batches_bytes(limits) + _SHARE_FOR_MORE_BATCHES * usable
        may_draw_ahead = self.uses_ray and not self.learner.learner.prefetch_batches
        for count in range(3, MOST_BATCHES.ahead + 1):
            ahead = count if may_draw_ahead else limits.ahead
            more = BatchLimits(min(count, MOST_BATCHES.in_flight), ahead)
            if self._batches_bytes(more) <= min(allowed, usable):
                limits = more
        return limits, max(usable - self._batches_bytes(limits), 0)

    @property
    def least_bytes(self) -> dict[str, float]:
        """The least that the run needs of the GPU, by what needs it."""
        footprint = self.footprint
        sharing = (self.actor.inference == "server") + self._first_evaluators
        return {
            "an update": _ALLOCATOR_FACTOR * footprint.update_bytes + _WORKSPACE_BYTES,
            "batches": self._batches_bytes(self.fewest) + self._batch_bytes,  # A graph has one too.
            "networks": footprint.state_bytes + self._policy_copies_bytes,
            "learner.frame_cache_gb": self.asked_cache_bytes,
            "CUDA itself": CONTEXT_BYTES,
            "evaluators and inference": self._others_bytes(sharing),
        }

    def require_fit(self, gpu_bytes: int) -> None:
        """Refuses a run that needs more than its share of a GPU of this size."""
        self._require_room_to_act(gpu_bytes)
        parts, share = self.least_bytes, self.shares.learner
        if (needed := sum(parts.values())) <= share * gpu_bytes:
            return
        listed = ", ".join(f"{_gigabytes(size)} for {part}" for part, size in parts.items() if size)
        has, fixes = f"The GPU has {gpu_bytes / 1e9:.1f} GB", ["Use a larger GPU"]
        if share < 1:
            cause = f"learner.gpu_share={self.learner.learner.gpu_share:g}"
            cause += f", with actor.gpu_share={self.shares.actor:g}," * bool(self.shares.actor)
            has += f", of which {cause} leaves the learner {share * gpu_bytes / 1e9:.1f} GB"
            fixes = [
                "Lower actor.gpu_share" if self.shares.actor else "Give the run a larger share"
            ]
        if self.asked_cache_bytes:
            fixes.append("lower learner.frame_cache_gb")
        if self.learner.learner.prefetch_batches:
            fixes.append("lower learner.prefetch_batches")
        size = "aux.batch_size" if self.learner.aux.batch_size else "learner.batch_size"
        raise InputError(
            f"This run needs about {_gigabytes(needed)} of GPU memory: {listed}. {has}. "
            f"{', '.join(fixes)}, lower {size}, or share each batch among GPUs with --learners."
        )

    @property
    def least_gpu_bytes(self) -> float:
        """The smallest GPU on which each process would fit into its share."""
        learning = (sum(self.least_bytes.values()), self.shares.learner)
        return max(needed / share for needed, share in (learning, *self._acting_needs.values()))

    @property
    def _acting_needs(self) -> dict[str, tuple[int, float]]:
        """Holds the least bytes and the GPU share of an actor and of an evaluator, if actors are on
        a GPU. What their simulator takes is unknown."""
        fixed_bytes = CONTEXT_BYTES + self.footprint.policy_bytes
        env_bytes = _STACK_COPIES * math.prod(self.spec.observation_shape)
        needs = {
            "actor": (fixed_bytes + self.actor.first_envs * env_bytes, self.shares.actor),
            "evaluator": (fixed_bytes + self.eval.envs * env_bytes, self.shares.evaluator),
        }
        return {role: need for role, need in needs.items() if self.shares.actor and need[1]}

    def _require_room_to_act(self, gpu_bytes: int) -> None:
        fixes = {
            "actor": "Raise actor.gpu_share, or lower actor.envs",
            "evaluator": "Lower actor.gpu_share or eval.workers, or give the run more of a GPU",
        }
        for role, (needed, share) in self._acting_needs.items():
            if needed > share * gpu_bytes:
                raise InputError(
                    f"An {role} needs at least {_gigabytes(needed)} of GPU memory, and its share "
                    f"of {share:.3g} gives it {share * gpu_bytes / 1e9:.1f} GB. {fixes[role]}."
                )

    def _state_bytes(self, request: BatchRequest) -> int:
        return request.size * math.prod(self.spec.observation_shape)

    @cached_property
    def _requests(self) -> list[BatchRequest]:
        return [*self.learner.requests(1, measures_rank=False).values()]

    @cached_property
    def _rank_bytes(self) -> int:
        return (1 + _GATHER_COPIES) * self._state_bytes(self.learner.rank_request)

    @cached_property
    def _batch_bytes(self) -> int:
        """The size of one update's observations. Its other columns are small beside those."""
        return sum(self._state_bytes(asked) * len(asked.window.keys) for asked in self._requests)

    def _batches_bytes(self, limits: BatchLimits) -> int:
        gathered = max(  # A sequence's states are gathered together, and a window's one by one.
            self._state_bytes(asked) * (len(asked.window.keys) if asked.window.is_sequence else 1)
            for asked in self._requests
        )
        gathered = max(gathered, min(limits.ahead * gathered, GATHER_BYTES))
        # A draw's streamed frames can be as large as the batches that are gathered from them.
        held = (limits.in_flight + 2 * limits.ahead) * self._batch_bytes
        return held + _GATHER_COPIES * gathered + self._rank_bytes

    @property
    def _policy_copies_bytes(self) -> int:
        copies = _POLICY_COPIES if self.uses_ray else 2  # With an evaluator's, in process.
        return copies * self.footprint.policy_bytes * self.has_policy

    @property
    def _first_evaluators(self) -> int:
        is_there = self.has_policy and self.eval.device == "cuda"
        return (self.eval.workers or 2) * is_there

    @property
    def _late_evaluators(self) -> int:
        """The evaluators that may take the GPU after the first update."""
        may_use_it = self.has_policy and self.eval.device != "cpu"
        return (self.eval.workers or MOST_GPU_EVALUATORS) * may_use_it

    def _others_bytes(self, processes: int) -> int:
        """Returns what so many other processes take. On a shared GPU they have their own shares."""
        are_counted = self.uses_ray and self.shares.learner == 1
        return are_counted * processes * (CONTEXT_BYTES + self.footprint.policy_bytes)
