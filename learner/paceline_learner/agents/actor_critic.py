"""The step of an actor that learns from a critic, which DrQ-v2 and SAC share."""

from collections.abc import Callable

import torch
from torch import Tensor

from paceline_learner import ranks
from paceline_learner.agents.base import Agent
from paceline_learner.agents.critic import Critic
from paceline_learner.optimize import held_fixed, minimise


class ActorCritic(Agent):
    """An agent with a `critic`, and an optimiser named "actor" that may leave updates out."""

    critic: Critic
    updates_made: Tensor
    actor_metrics: Tensor
    _actor_waits = False

    def let_actor_wait(self, metrics: int) -> None:
        """Makes the actor follow `actor_every_updates`, and keep so many metrics in between."""
        self._actor_waits = True
        # Tensors, since a captured graph would fix a plain number.
        self.register_buffer("updates_made", torch.tensor(0), persistent=False)
        self.register_buffer("actor_metrics", torch.zeros(metrics))

    def before_update(self, global_step: int, updates: int) -> None:
        super().before_update(global_step, updates)
        if self._actor_waits:
            self.updates_made.fill_(updates)

    def step_actor(self, loss_and_metrics: Callable[[], tuple[Tensor, Tensor]]) -> Tensor:
        """Minimises the actor's loss if a step is due, and returns the last step's metrics."""
        if not self._actor_waits:
            return self._minimise(loss_and_metrics, None)
        is_due = self.updates_made % self.config.actor_every_updates == 0
        self.updates_made += 1  # So that the two updates that check a compiled one differ.
        # A GPU cannot branch within a graph, so it computes the step and then leaves it out.
        if not is_due.is_cpu or is_due:
            metrics = ranks.mean(self._minimise(loss_and_metrics, is_due))
            self.actor_metrics.copy_(metrics.where(is_due, self.actor_metrics))
        return self.actor_metrics.clone()

    def _minimise(
        self, loss_and_metrics: Callable[[], tuple[Tensor, Tensor]], is_due: Tensor | None
    ) -> Tensor:
        with held_fixed(self.critic):
            loss, metrics = loss_and_metrics()
        minimise(loss, self.optimizers["actor"], only_if=is_due)
        return metrics
