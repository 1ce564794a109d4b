"""What a learner is made of, and so which batches each of its updates needs."""

from dataclasses import dataclass

from paceline_base.errors import InputError
from paceline_learner.config import AgentConfig, LearnerConfig
from paceline_learner.objectives.config import CombinedConfig, ObjectiveConfig
from paceline_replay.batch import BatchRequest, Window, require_windows_fit
from paceline_replay.columns import Schema
from paceline_replay.spec import EnvSpec


@dataclass(frozen=True)
class LearnerPlan:
    learner: LearnerConfig
    agent: AgentConfig
    aux: ObjectiveConfig
    prioritized: bool

    def __post_init__(self) -> None:
        count, sizes = self.learner.count, [aux.batch_size for aux in self.objectives.values()]
        for size in filter(None, [self.learner.batch_size, *sizes]):
            if size % count:
                raise InputError(
                    f"{count} learners cannot share a batch of {size} equally. Use a number of "
                    "learners that divides learner.batch_size, and any aux.batch_size."
                )
        if self.agent.ageing and not self.prioritized:
            raise InputError(
                f"The agent {self.agent.name} weights priorities by age, and replay is uniform. "
                "Set replay.priority_exponent above 0, or agent.age_decay=1."
            )
        shares_all = not (self.prioritized or self.aux.batch_size or self.aux.learning_rate)
        shares_all &= len(self.objectives) == 1
        if self.fused and not (shares_all and self.agent.shares_features):
            raise InputError(
                "aux.fused shares the uniform batch, the encoder passes and the optimiser of "
                "DrQ-v2 or an agent built on it. It cannot be used with another agent, other "
                "objectives, priorities, aux.batch_size or aux.learning_rate. Drop them, or try "
                "aux.joint in its place."
            )
        for aux in self.objectives.values():
            if aux.is_joint and self.agent.name == "none":
                raise InputError("This run has no agent's loss to join. Drop aux.joint.")
            if aux.is_joint and aux.learning_rate:
                raise InputError(
                    "aux.joint trains the objective with the agent's optimiser, at "
                    "agent.learning_rate. Drop aux.joint or aux.learning_rate."
                )

    @property
    def objectives(self) -> dict[str, ObjectiveConfig]:
        """The objectives' settings, by the name that each one's module, optimiser and batch
        share."""
        if isinstance(self.aux, CombinedConfig):
            return {f"aux_{section}": part for section, part in self.aux.parts.items()}
        return {} if self.aux.name == "none" else {"aux": self.aux}

    @property
    def fused(self) -> bool:
        return any(aux.is_fused for aux in self.objectives.values())

    @property
    def horizon_steps(self) -> int:
        return max(request.window.steps for request in self.requests(0).values())

    @property
    def burn_in_steps(self) -> int:
        return max(request.window.burn_in_steps for request in self.requests(0).values())

    @property
    def held_steps(self) -> int:
        return max(request.window.held_steps for request in self.requests(0).values())

    def schema(self, spec: EnvSpec) -> Schema:
        """Returns what the agent asks replay to keep, once it is checked against the windows."""
        schema = Schema(self.agent.columns(spec), self.agent.statistics)
        require_windows_fit(schema, [request.window for request in self.requests(0).values()])
        return schema

    @property
    def rank_request(self) -> BatchRequest:
        return BatchRequest(self.learner.rank_states, Window((0,), 1))

    def requests(self, updates: int, measures_rank: bool = True) -> dict[str, BatchRequest]:
        """Returns the batches that one learner needs for the next update. Only "agent" counts
        toward the ratio."""
        learners = self.learner.count
        size, window = self.learner.batch_size, self.agent.window
        extra, objectives = {}, list(self.objectives.items())
        if self.agent.name == "none" and objectives:  # The first objective takes the agent's place.
            first = objectives.pop(0)[1]
            size, window = first.batch_size or size, first.window(self.agent)
        for name, aux in objectives:
            aux_window = aux.window(self.agent)
            clashes = window.is_sequence or aux_window.is_sequence
            # Prioritized duplicates would be false negatives in a contrastive loss.
            if (
                self.prioritized
                or aux.batch_size
                or clashes
                or (window.nearby and aux_window.nearby)
            ):
                extra[name] = BatchRequest(
                    (aux.batch_size or self.learner.batch_size) // learners, aux_window
                )
            else:
                window |= aux_window
        if measures_rank and updates % self.learner.rank_every_updates == 0:
            extra["rank"] = self.rank_request
        return {"agent": BatchRequest(size // learners, window, self.prioritized), **extra}
