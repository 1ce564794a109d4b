"""Measures the learner's networks between updates, and leaves training as it would have been."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline_learner.agents.base import Agent
from paceline_learner.device_batch import DeviceBatch, Observations, split_rows
from paceline_learner.diagnostics.collapse import (
    gram_matrix,
    mean_similarity,
    rank_from_gram,
    warn_of_collapse,
)
from paceline_learner.diagnostics.observations import (
    augmented_samples,
    describe_observations,
    evenly_chosen,
    fingerprints,
)
from paceline_learner.diagnostics.optimizer_steps import objective_step_ratios, take_gradient_norms
from paceline_learner.diagnostics.policy_health import describe_policy, run_policy
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.hardware.readback import when_on_host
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
        self._measured: Future[dict[str, float]] | None = None
        self._chance_losses: dict[str, Tensor] | None = None
        self._samples: dict[str, np.ndarray] | None = None
        self._has_collapsed = self._has_warned_of_failure = False

    @torch.no_grad()
    def measure(self, states: Observations, updates: int) -> None:
        """Measures networks that are in evaluation mode, for the next `request_metrics`.

        On a GPU it only queues the forward passes, and another thread does the rest on the host.
        """
        parts, context = split_rows(states, _SLICE_STATES), self._agent.context
        features = self._project(torch.cat([self._encoder(part) for part in parts]))
        readings: dict[str, Any] = {
            "gram": gram_matrix(features),
            "similarity": mean_similarity(features),
            "fingerprints": fingerprints(context.spec.fields, parts),
            "step_ratios": objective_step_ratios(self._optimizers, self._objectives, self._encoder),
        }
        gpus = [context.device] if context.device.type == "cuda" else []
        with torch.random.fork_rng(gpus), self._forgiving_users_classes():
            if self._samples is None:
                self._samples = self._augment(states)
            readings["policy"] = run_policy(
                self._agent.acting,
                split_rows(evenly_chosen(states, _POLICY_STATES), _SLICE_STATES),
                lambda part: self._agent.project(self._encoder(part)),
            )
        describe = partial(self._describe, shape=features.shape, updates=updates)
        self._measured = when_on_host(readings, context.device, describe)

    def _describe(
        self, readings: Mapping[str, Any], shape: Sequence[int], updates: int
    ) -> dict[str, float]:
        rank, similarity = rank_from_gram(readings["gram"]).item(), readings["similarity"].item()
        if self._objectives and updates and not self._has_collapsed:
            self._has_collapsed = warn_of_collapse(shape, updates, rank, similarity)
        measured = describe_observations(self._agent.context.spec.fields, readings["fingerprints"])
        measured["feature_rank_limit"] = min(shape[1], measured["distinct_states"])
        measured |= {"feature_rank": rank, "feature_similarity": similarity}
        measured |= {name: ratio.item() for name, ratio in readings["step_ratios"].items() if ratio}
        if "policy" in readings:
            with self._forgiving_users_classes():
                measured |= describe_policy(self._agent.acting, *readings["policy"])
        return measured

    @contextmanager
    def _forgiving_users_classes(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A user's classes need not work outside their own update.
            if not self._has_warned_of_failure:
                log.warning("The policy's actions and dormancy are not measured: %r", error)
            self._has_warned_of_failure = True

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
        """Notes what guessing would score, on the first batches after each `request_metrics`."""
        if self._chance_losses is None:
            owners: list[Any] = [self._agent, *self._objectives.values()]
            # A joint objective's losses are logged with their weight.
            weights = [1, *(o.config.weight if o.config.is_joint else 1 for o in owners[1:])]
            self._chance_losses = {
                f"chance/{name}": weight * loss
                for owner, weight, batch in zip(owners, weights, batches, strict=True)
                for name, loss in owner.chance_losses(batch).items()
            }

    def request_metrics(self) -> Future[dict[str, float]]:
        """Returns what was measured since the last call, without waiting for the device."""
        scalars = (self._chance_losses or {}) | take_gradient_norms(self._optimizers)
        measured, self._measured, self._chance_losses = self._measured, None, None

        def join(on_host: Mapping[str, Tensor]) -> dict[str, float]:
            metrics = measured.result() if measured else {}
            metrics |= {name: float(value) for name, value in on_host.items()}
            return {name: value for name, value in metrics.items() if math.isfinite(value)}

        return when_on_host(scalars, self._agent.context.device, join)

    def take_samples(self) -> dict[str, np.ndarray]:
        """Returns `augmented_samples` once they are made, and nothing at any other call."""
        if not (samples := self._samples):
            return {}
        self._samples = {}
        return samples
