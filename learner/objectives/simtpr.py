"""SimTPR (Lee et al., 2023), as in the authors' released code."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from learner.augment import Augment
from learner.device_batch import DeviceBatch
from learner.networks.encoders import Encoder
from learner.networks.layers import masked_mean, mlp
from learner.networks.transformer import INITIAL_STD, causal_transformer, sinusoids
from learner.objectives.base import Objective, ObjectiveContext
from learner.objectives.config import SimTprConfig
from learner.optimize import adam

_ADAM_BETAS = (0.9, 0.95)
_ADAM_EPSILON = 1.5e-4
_NORM_EPSILON = 1e-5
_SMALLEST_VARIANCE = 1e-20  # The authors have no floor; it acts only on a constant column.


def cosine_distance(predictions: Tensor, targets: Tensor) -> Tensor:
    """2 - 2 cos, for each row."""
    unit = functional.normalize
    return 2 - 2 * (unit(predictions, dim=-1) * unit(targets, dim=-1)).sum(-1)


def decorrelation(
    first: Tensor, second: Tensor, mask: Tensor, off_diagonal_weight: float
) -> Tensor:
    """How far the cross-correlation of two (M, D) views is from the identity."""
    rows = mask.sum()

    def standardise(view: Tensor) -> Tensor:
        view = functional.normalize(view, dim=1)
        centred = (view - masked_mean(view, mask)).where(mask[:, None], 0)
        variance = centred.square().sum(0) / (rows - 1).clamp(min=1)
        return centred * variance.clamp(min=_SMALLEST_VARIANCE).rsqrt()

    correlation = standardise(first).T @ standardise(second) / rows.clamp(min=1)
    diagonal = correlation.diagonal()
    off_diagonal = correlation.square().sum() - diagonal.square().sum()
    return (diagonal - 1).square().sum() + off_diagonal_weight * off_diagonal


class _Predictor(nn.Module):
    """Its batch normalisation leaves padding out. It only ever trains, so it keeps no averages."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, width, bias=False)
        self.scale = nn.Parameter(torch.ones(width))
        self.offset = nn.Parameter(torch.zeros(width))
        self.output = nn.Linear(width, width)
        nn.init.normal_(self.output.weight, std=INITIAL_STD)

    def forward(self, rows: Tensor, mask: Tensor) -> Tensor:
        hidden = self.hidden(rows)
        centred = hidden - masked_mean(hidden, mask)
        normalised = centred * (masked_mean(centred.square(), mask) + _NORM_EPSILON).rsqrt()
        return self.output((normalised * self.scale + self.offset).relu())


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
        self.projector = nn.Sequential(hidden, nn.ReLU(inplace=True), output)
        self.transformer = causal_transformer(width, config.layers, config.heads)
        self.predictor = _Predictor(width)
        positions = sinusoids(config.sequence_states - 1, width)
        self.register_buffer("positions", positions, persistent=False)
        if config.action_prediction:
            self.action_embedding = nn.Linear(actions, width, bias=False)
            nn.init.normal_(self.action_embedding.weight, std=INITIAL_STD)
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
        # Stacked channels-last, which each state already is.
        images = torch.stack([batch.states[k].permute(0, 2, 3, 1) for k in range(states)], dim=1)
        images = images.flatten(0, 1).permute(0, 3, 1, 2)
        views = torch.cat([self._augment(images, shared_by=states) for _ in range(2)])
        latents = self.projector(encoder(views)).unflatten(0, (-1, states))  # (2B, states, D)
        mask = batch.real_steps(steps).flatten()
        both_masks = mask.repeat(2)

        losses = {}
        tokens = latents[:, :-1] + self.positions
        if config.action_prediction:
            actions = torch.cat([batch.actions[:, :steps]] * 2)
            embedded = self.action_embedding(self.context.action_vectors(actions)) + self.positions
            outputs = self.transformer(torch.stack([tokens, embedded], dim=2).flatten(1, 2))
            errors = self._action_errors(outputs[:, 0::2].flatten(0, 1), actions.flatten(0, 1))
            losses["action"] = masked_mean(errors, both_masks)
            outputs = outputs[:, 1::2]
        else:
            outputs = self.transformer(tokens)
        predictions = self.predictor(outputs.flatten(0, 1), both_masks)
        first, second = latents[:, 1:].flatten(0, 1).chunk(2)
        other_view = torch.cat([second, first]).detach()
        losses["similarity"] = masked_mean(cosine_distance(predictions, other_view), both_masks)
        if config.decorrelation_weight:
            distance = decorrelation(first, second, mask, config.off_diagonal_weight)
            losses["decorrelation"] = config.decorrelation_weight * distance
        return losses

    def _action_errors(self, outputs: Tensor, actions: Tensor) -> Tensor:
        predicted = self.action_head(outputs)
        if self.context.spec.discrete:
            return functional.cross_entropy(predicted, actions, reduction="none")
        return (predicted - actions).square().mean(1)
