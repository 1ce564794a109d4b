"""BBF (Schwarzer et al., 2023): SPR with resets, after which n and γ are annealed."""

import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.agents.base import AgentContext
from paceline_learner.agents.config import BbfConfig
from paceline_learner.agents.rainbow import Returns
from paceline_learner.agents.spr import Spr, SprPolicy
from paceline_learner.device_batch import DeviceBatch, map_fields
from paceline_learner.networks.layers import xavier
from paceline_learner.optimize import clear_moments
from paceline_replay.spec import EnvSpec


class BbfPolicy(SprPolicy):
    def __init__(self, config: BbfConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        xavier(nn.ModuleList([self.shared, self.value, self.advantage]))


@torch.no_grad()
def _shrink_and_perturb(network: nn.Module, fresh: nn.Module, kept_share: float) -> None:
    """Parameters that are frozen in the fresh network stay as they are."""
    for parameter, drawn in zip(network.parameters(), fresh.parameters(), strict=True):
        if drawn.requires_grad:
            parameter.lerp_(drawn.to(parameter.device), 1 - kept_share)


class Bbf(Spr):
    Config = BbfConfig
    Policy = BbfPolicy
    n_step: Tensor
    discount: Tensor

    def __init__(self, config: BbfConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        # Tensors, since a captured graph would fix a plain number.
        for name, value in zip(("n_step", "discount"), config.annealed(0), strict=True):
            self.register_buffer(name, torch.tensor(value, device=context.device), persistent=False)

    def _draw_model(self) -> tuple[nn.Module, nn.Module]:
        transition, predictor = super()._draw_model()
        return xavier(transition), xavier(predictor)

    def schedule(self, global_step: int, updates: int) -> None:
        super().schedule(global_step, updates)
        if updates and self.config.updates_since_reset(updates) == 0:
            self._reset()
        n_step, discount = self.config.annealed(updates)
        self.n_step.fill_(n_step)
        self.discount.fill_(discount)

    def _reset(self) -> None:
        """Resets the networks in place, where the optimiser and a captured graph expect the
        parameters."""
        kept_share = self.config.kept_share
        for network in self.networks:  # The target has a draw of its own.
            for name, fresh in self.Policy(self.config, self.context.spec).named_children():
                _shrink_and_perturb(getattr(network, name), fresh, kept_share * (name == "encoder"))
        transition, predictor = self._draw_model()
        _shrink_and_perturb(self.transition, transition, kept_share)
        _shrink_and_perturb(self.predictor, predictor, 0.0)
        clear_moments(self.optimizers.values())
        ranks.copy_from_first(self.parameters())

    def _priorities(self, cross_entropy: Tensor, target: Tensor) -> Tensor:
        return cross_entropy

    def _returns(self, batch: DeviceBatch) -> Returns:
        offsets = self.config.bootstrap_offsets
        choice = self.n_step[None] - offsets[0]
        later = map_fields(
            lambda *states: torch.stack(states).index_select(0, choice)[0],
            *(batch.states[offset] for offset in offsets),
        )
        ends_in_time = batch.terminal & (batch.lengths <= self.n_step)
        cut = batch.with_columns(lengths=batch.lengths.minimum(self.n_step), terminal=ends_in_time)
        return Returns(later, *cut.n_step_return(offsets[-1], self.discount))
