"""What a learner is made of, and so which batches each of its updates needs."""

from dataclasses import dataclass

from learner.config import AgentConfig, DrQV2Config, LearnerConfig
from learner.objectives.config import ObjectiveConfig, TacoConfig
from paceline_base.errors import InputError
from replay.batch import BatchRequest, Window


@dataclass(frozen=True)
class LearnerPlan:
    learner: LearnerConfig
    agent: AgentConfig
    aux: ObjectiveConfig
    prioritized: bool

    def __post_init__(self) -> None:
        shares_all = not (self.prioritized or self.aux.batch_size or self.aux.learning_rate)
        if self.fused and not (shares_all and isinstance(self.agent, DrQV2Config)):
            raise InputError(
                "aux.fused shares DrQ-v2's uniform batch and its optimiser. It cannot be used with "
                "other agents, priorities, aux.batch_size or aux.learning_rate. Drop it, or them."
            )

    @property
    def fused(self) -> bool:
        return isinstance(self.aux, TacoConfig) and self.aux.fused

    @property
    def horizon_steps(self) -> int:
        return max(request.window.steps for request in self.requests(0).values())

    @property
    def rank_request(self) -> BatchRequest:
        return BatchRequest(self.learner.rank_states, Window((0,), 1))

    def requests(self, updates: int) -> dict[str, BatchRequest]:
        """The batches for the next update. Only "agent" counts toward the replay ratio."""
        size, window = self.learner.batch_size, self.agent.window
        extra = {}
        if self.agent.name == "none":
            size, window = self.aux.batch_size or size, self.aux.window(self.agent)
        elif self.aux.name != "none":
            aux_window = self.aux.window(self.agent)
            # Prioritized duplicates would be false negatives in a contrastive loss.
            if self.prioritized or self.aux.batch_size:
                extra["aux"] = BatchRequest(self.aux.batch_size or size, aux_window)
            else:
                window |= aux_window
        if updates % self.learner.rank_every_updates == 0:
            extra["rank"] = self.rank_request
        return {"agent": BatchRequest(size, window, self.prioritized), **extra}
