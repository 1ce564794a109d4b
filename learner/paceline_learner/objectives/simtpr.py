"""SimTPR (Lee et al., 2023), as in the authors' released code, with its ablations."""

import torch
from torch import Tensor, nn

from paceline_learner.augment import Augment
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import action_errors, masked_mean, mlp
from paceline_learner.networks.transformer import INITIAL_STD, sinusoids, transformer
from paceline_learner.objectives.base import Objective, ObjectiveContext
from paceline_learner.objectives.config import SimTprConfig
from paceline_learner.objectives.losses import (
    action_errors_at_chance,
    cosine_distance,
    cosine_nce,
    decorrelation,
    info_nce_at_chance,
)
from paceline_learner.objectives.predictor import Predictor
from paceline_learner.optimize import adam

_ADAM_BETAS = (0.9, 0.95)
_ADAM_EPSILON = 1.5e-4


class SimTpr(Objective):
    Config = SimTprConfig
    traceable = True
    config: SimTprConfig
    positions: Tensor

    def __init__(self, config: SimTprConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        width, actions = config.width, context.spec.action_size
        self.max_gradient_norm = config.max_gradient_norm
        self._augment = Augment(config.shift_pixels, config.intensity_noise)
        output = nn.Linear(width, width)
        nn.init.normal_(output.weight, std=INITIAL_STD)
        hidden = nn.Linear(context.encoder.feature_size, width, bias=False)
        norm = [nn.BatchNorm1d(width)] if config.projector_batch_norm else []
        self.projector = nn.Sequential(hidden, *norm, nn.ReLU(inplace=True), output)
        positions = sinusoids(config.sequence_states - 1, width)
        self.transformer: nn.Module
        if config.transition == "gru":
            self.transformer = nn.GRU(width, width, config.layers, batch_first=True)
            self.traceable, positions = False, 0 * positions
        else:
            causal = config.transition == "causal"
            self.transformer = transformer(width, config.layers, config.heads, causal)
        if config.transition == "non-causal":
            self.mask_token = nn.Parameter(INITIAL_STD * torch.randn(width))
        if config.similarity == "cosine":
            self.predictor = Predictor(width)
        self.register_buffer("positions", positions, persistent=False)
        if config.action_prediction:
            self.action_embedding = nn.Linear(actions, width, bias=False)
            nn.init.normal_(self.action_embedding.weight)  # As `nn.Embedding` starts.
            self.action_head = mlp(width, width, actions)

    def make_optimizer(
        self, parameters: list[nn.Parameter], learning_rate: float
    ) -> torch.optim.Optimizer:
        decay = self.config.weight_decay
        return adam(
            parameters, learning_rate, betas=_ADAM_BETAS, eps=_ADAM_EPSILON, weight_decay=decay
        )

    def project(self, features: Tensor) -> Tensor:
        return self.projector(features)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        config = self.config
        states, steps = config.sequence_states, config.sequence_states - 1
        views = self._augment.two_views(batch.sequences(states), shared_by=states)
        latents = self.projector(encoder(views)).unflatten(0, (-1, states))  # (2B, states, D)
        mask = batch.real_steps(steps).flatten()
        scored = mask.repeat(2)

        losses = {}
        if config.action_prediction:
            actions = torch.cat([batch.actions[:, :steps]] * 2)
            embedded = self.action_embedding(self.context.action_vectors(actions))
            tokens = torch.stack([latents[:, :-1], embedded], dim=2) + self.positions[:, None]
            outputs = self._transition(tokens.flatten(1, 2))
            predicted = self.action_head(outputs[:, 0::2].flatten(0, 1))
            losses["action"] = masked_mean(action_errors(predicted, actions.flatten(0, 1)), scored)
            outputs = outputs[:, 1::2]
        elif config.transition == "non-causal":
            hidden = torch.rand(len(latents), steps, device=mask.device) < config.mask_share
            padding = ~scored.view_as(hidden)  # It repeats the last state, and would give it away.
            tokens = torch.where((hidden | padding)[..., None], self.mask_token, latents[:, 1:])
            outputs, scored = self._transition(tokens + self.positions), scored & hidden.flatten()
        else:
            outputs = self._transition(latents[:, :-1] + self.positions)
        first, second = latents[:, 1:].flatten(0, 1).chunk(2)
        losses["similarity"] = self._similarity(outputs.flatten(0, 1), first, second, scored)
        if config.decorrelation_weight:
            distance = decorrelation(first, second, mask, config.off_diagonal_weight)
            losses["decorrelation"] = config.decorrelation_weight * distance
        return losses

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        config, chance = self.config, {}
        if config.action_prediction:
            chance["action"] = action_errors_at_chance(batch.actions[:, 0], self.context.spec)
        if config.similarity == "contrastive" and config.transition != "non-causal":
            chance["similarity"] = info_nce_at_chance(batch.real_steps(config.sequence_states - 1))
        return chance

    def shown_augmentation(self) -> Augment:
        return self._augment

    def _transition(self, tokens: Tensor) -> Tensor:
        outputs = self.transformer(tokens)
        return outputs[0] if self.config.transition == "gru" else outputs

    def _similarity(self, outputs: Tensor, first: Tensor, second: Tensor, scored: Tensor) -> Tensor:
        """Returns the loss of each view's outputs against the other view's latents."""
        if self.config.similarity == "contrastive":
            pairs = zip(outputs.chunk(2), (second, first), scored.chunk(2), strict=True)
            return torch.stack([cosine_nce(*p, self.config.temperature) for p in pairs]).mean()
        other_view = torch.cat([second, first]).detach()
        return masked_mean(cosine_distance(self.predictor(outputs, scored), other_view), scored)
