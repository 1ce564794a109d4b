"""Objectives whose targets come from a slowly following copy of the encoder."""

import copy

import torch
from torch import Tensor, nn

from learner.device_batch import DeviceBatch
from learner.networks.encoders import Encoder
from learner.networks.layers import masked_mean, mlp
from learner.objectives.base import ObjectiveContext
from learner.objectives.comparisons import Projecting
from learner.objectives.config import AtcConfig, CurlConfig, MomentumConfig, SprConfig
from learner.objectives.parts import Predictor, cosine_distance, cosine_nce


class _Momentum(Projecting):
    def __init__(self, config: MomentumConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        online = nn.Sequential(context.encoder, self.projector)
        self.target = copy.deepcopy(online).requires_grad_(False)

    def after_step(self, encoder: Encoder) -> None:
        online = [*encoder.parameters(), *self.projector.parameters()]
        torch._foreach_lerp_([*self.target.parameters()], online, self.config.target_rate)  # type: ignore[arg-type]

    def _contrast(self, queries: Tensor, views: Tensor, mask: Tensor) -> Tensor:
        """Symmetric: each view's queries against the keys of the other view."""
        pairs = zip(queries.chunk(2), self.target(views).chunk(2)[::-1], strict=True)
        return torch.stack([cosine_nce(*p, mask, self.config.temperature) for p in pairs]).mean()


class Curl(_Momentum):
    """CURL (Laskin et al., 2020), as SimTPR's paper compares it."""

    Config = CurlConfig

    def __init__(self, config: CurlConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.predictor = mlp(config.width, config.width, config.width)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        views = self._two_views(batch.states[0])
        latents = self.projector(encoder(views))
        return {"curl": self._contrast(latents + self.predictor(latents), views, batch.lengths > 0)}


class Atc(_Momentum):
    """ATC (Stooke et al., 2021), as SimTPR's paper compares it."""

    Config = AtcConfig

    def __init__(self, config: AtcConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        self.predictor = Predictor(config.width)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        whole = batch.lengths >= self.config.steps
        latents = self.projector(encoder(self._two_views(batch.states[0])))
        later = self._two_views(batch.states[self.config.steps])
        return {"atc": self._contrast(self.predictor(latents, whole.repeat(2)), later, whole)}


class Spr(_Momentum):
    """SPR (Schwarzer et al., 2021), with a model on the projection, so that any encoder fits."""

    Config = SprConfig

    def __init__(self, config: SprConfig, context: ObjectiveContext) -> None:
        super().__init__(config, context)
        width = config.width
        self.model = nn.Sequential(mlp(width + self._code_size, width, width), nn.LayerNorm(width))
        self.predictor = nn.Linear(width, width)

    def losses(self, encoder: Encoder, batch: DeviceBatch) -> dict[str, Tensor]:
        steps, augment = self.config.steps, self.context.augment
        codes = self.action_encoder(self.context.action_vectors(batch.actions[:, :steps]))
        latent, distances = self.projector(encoder(augment(batch.states[0]))), []
        for step in range(steps):
            latent = self.model(torch.cat([latent, codes[:, step]], dim=1))
            target = self.target(augment(batch.states[step + 1]))
            distances.append(cosine_distance(self.predictor(latent), target))
        real = batch.real_steps(steps).flatten()
        return {"spr": masked_mean(torch.stack(distances, dim=1).flatten(), real)}
