"""A frozen encoder with its objective's projector, applied to stored steps."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from paceline_learner.config import AgentConfig
from paceline_learner.diagnostics.probes import Split
from paceline_learner.encoders.encoder import make_encoder
from paceline_learner.encoders.input_statistics import RunningRange, UnitFreeNormaliser
from paceline_learner.frame_cache import FrameCache
from paceline_learner.objectives.base import Objective, ObjectiveContext
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_learner.state import load_arrays
from paceline_replay.batch import Window
from paceline_replay.datasets.shard import DatasetShard
from paceline_replay.spec import EnvSpec
from paceline_replay.unpacking import Unpacker

_STEP = Window((0,), 1)
_SLICE_STATES = 256


class Representation:
    """An encoder and a projector, with random weights until `load` is called."""

    def __init__(
        self, agent: AgentConfig, aux: ObjectiveConfig | None, spec: EnvSpec, device: torch.device
    ) -> None:
        self._spec, self._device = spec, device
        self.encoder = make_encoder(agent, spec).to(device).eval()
        self._objective: Objective | None = None
        if aux is not None:
            context = ObjectiveContext(spec, agent, self.encoder)
            self._objective = OBJECTIVES.load(aux.name)(aux, context).to(device).eval()

    def load(self, encoder: Mapping[str, np.ndarray], projector: Mapping[str, np.ndarray]) -> None:
        load_arrays(self.encoder, encoder)
        if self._objective is not None:
            load_arrays(self._objective, projector, strict=False)

    def load_input_statistics(self, encoder: Mapping[str, np.ndarray]) -> None:
        """Takes only what `agent.normalise_observations` has learned, without which an encoder
        sees nothing."""
        for name, part in self.encoder.named_modules():
            if isinstance(part, RunningRange | UnitFreeNormaliser):
                load_arrays(part, {key: encoder[f"{name}.{key}"] for key in part.state_dict()})

    @torch.no_grad()
    def project(self, features: Tensor) -> Tensor:
        if self._objective is None:
            return features
        projected = self._objective.project(features.to(self._device))
        return features if projected is None else projected.cpu()

    @torch.no_grad()
    def encode(self, shard: DatasetShard, rows: np.ndarray) -> Split:
        """The features, actions and rewards of these rows, unaugmented and on the CPU."""
        unpacker, stacker = Unpacker(self._spec), FrameCache(self._spec.fields, self._device)
        features, actions, rewards = torch.empty(len(rows), self.encoder.feature_size), [], []
        hashes: list[int] = []
        for start in range(0, len(rows), _SLICE_STATES):
            part = slice(start, start + _SLICE_STATES)
            batch = unpacker.merge(_STEP, {0: shard.draw(rows[part], _STEP)}, np.ones(1))
            states = next(stacker.gather(batch)).states[0]
            features[part] = self.encoder(states)
            fields = (field.cpu().numpy() for field in tree_leaves(states))
            hashes += (
                hash(b"".join(row.tobytes() for row in state))
                for state in zip(*fields, strict=True)
            )
            actions.append(torch.from_numpy(batch.actions[:, 0]))
            rewards.append(torch.from_numpy(batch.rewards[:, 0]))
        return Split(features, torch.cat(actions), torch.cat(rewards), hashes)
