"""Measures the learner's networks between updates, and leaves training as it would have been."""

import logging
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline_learner.agents.base import Agent
from paceline_learner.device_batch import DeviceBatch, Observations, split_rows
from paceline_learner.diagnostics.collapse import feature_rank, mean_similarity, warn_of_collapse
from paceline_learner.diagnostics.observations import (
    augmented_samples,
    describe_observations,
    evenly_chosen,
)
from paceline_learner.diagnostics.optimizer_steps import objective_step_ratios, take_gradient_norms
from paceline_learner.diagnostics.policy_health import describe_policy
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.objectives.base import Objective
from paceline_learner.state import Optimizers

log = logging.getLogger(__name__)
_SLICE_STATES = 64
_POLICY_STATES = 256


class Monitor:
    def __init__(
        self,
        agent: Agent,
        objectives: Mapping[str, Objective],
        encoder: Encoder,
        optimizers: Optimizers,
    ) -> None:
        self._agent, self._objectives = agent, objectives
        self._encoder, self._optimizers = encoder, optimizers
        self._measured: dict[str, float] = {}
        self._chance_losses: dict[str, Tensor] | None = None
        self._samples: dict[str, np.ndarray] | None = None
        self._has_collapsed = self._has_warned_of_failure = False

    @torch.no_grad()
    def measure(self, states: Observations, updates: int) -> None:
        """Measures networks that are in evaluation mode, for the next `take_metrics`."""
        parts, context = split_rows(states, _SLICE_STATES), self._agent.context
        features = self._project(torch.cat([self._encoder(part) for part in parts]))
        rank, similarity = feature_rank(features).item(), mean_similarity(features).item()
        if self._objectives and updates and not self._has_collapsed:
            self._has_collapsed = warn_of_collapse(features.shape, updates, rank, similarity)
        measured = describe_observations(context.spec.fields, parts)
        measured["feature_rank_limit"] = min(features.shape[1], measured["distinct_states"])
        measured |= {"feature_rank": rank, "feature_similarity": similarity}
        measured |= objective_step_ratios(self._optimizers, self._objectives, self._encoder)
        with torch.random.fork_rng([context.device] if context.device.type == "cuda" else []):
            try:
                if self._samples is None:
                    self._samples = self._augment(states)
                measured |= describe_policy(
                    self._agent.acting,
                    split_rows(evenly_chosen(states, _POLICY_STATES), _SLICE_STATES),
                    lambda part: self._agent.project(self._encoder(part)),
                )
            except Exception as error:  # A user's classes need not work outside their own update.
                if not self._has_warned_of_failure:
                    log.warning("The policy's actions and dormancy are not measured: %r", error)
                self._has_warned_of_failure = True
        self._measured = measured

    def _project(self, features: Tensor) -> Tensor:
        projections = [objective.project(features) for objective in self._objectives.values()]
        return next((p for p in projections if p is not None), self._agent.project(features))

    def _augment(self, states: Observations) -> dict[str, np.ndarray]:
        agent = self._agent
        augmentations: dict[str, Callable[[Observations], Observations]] = {}
        if agent.config.name != "none":
            augmentations["augmented"] = agent.preview_augmentation
        for objective in self._objectives.values():
            if (augment := objective.shown_augmentation()) != agent.augment or not augmentations:
                augmentations[f"for {objective.config.name}"] = augment
        fields, crop_pixels = agent.context.spec.fields, agent.config.crop_pixels
        return augmented_samples(fields, states, augmentations, crop_pixels)

    @torch.no_grad()
    def note_chance_losses(self, batches: tuple[DeviceBatch, ...]) -> None:
        """Takes an update's batches, of which it looks at the first after each `take_metrics`."""
        if self._chance_losses is None:
            owners: list[Any] = [self._agent, *self._objectives.values()]
            self._chance_losses = {
                f"chance/{name}": loss
                for owner, batch in zip(owners, batches, strict=True)
                for name, loss in owner.chance_losses(batch).items()
            }

    def take_metrics(self) -> dict[str, float]:
        """Returns what was measured since the last call. It waits for the device."""
        chance = {name: float(loss) for name, loss in (self._chance_losses or {}).items()}
        metrics = self._measured | chance | take_gradient_norms(self._optimizers)
        self._measured, self._chance_losses = {}, None
        return {name: value for name, value in metrics.items() if math.isfinite(value)}

    def take_samples(self) -> dict[str, np.ndarray]:
        """Returns `augmented_samples` once they are made, and nothing at any other call."""
        if not (samples := self._samples):
            return {}
        self._samples = {}
        return samples
