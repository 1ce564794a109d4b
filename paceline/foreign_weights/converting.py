"""Fits a checkpoint's tensors into Paceline's networks, or says why they do not fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from paceline.foreign_weights.layouts import LAYOUTS, Layout
from paceline.settings.resolve import UserSettings
from paceline_base.errors import InputError
from paceline_learner.agents.config import DrQV2Config
from paceline_learner.agents.drqv2 import DrQV2Policy
from paceline_learner.config import AgentConfig
from paceline_learner.encoders.encoder import make_encoder
from paceline_learner.objectives.base import ObjectiveContext
from paceline_learner.objectives.config import ObjectiveConfig, SimTprConfig
from paceline_learner.objectives.simtpr import SimTpr
from paceline_replay.spec import EnvSpec

_ACTOR_TRUNK, _ENCODER_TRUNK = "actor.0.0.weight", "encoder.trunk.0.weight"
_PROJECTOR, _ACTOR_OUTPUT = "aux.projector.0.weight", "actor.1.4."
# The authors flatten maps channel by channel, and Paceline pixel by pixel. These layers read them.
_READ_FLAT_MAPS = (_ACTOR_TRUNK, _ENCODER_TRUNK, _PROJECTOR)
_FIRST_LAYERS = ("encoder.layers.0.weight", "encoder.layers.0.shortcut.weight")


@dataclass(frozen=True)
class Checkpoint:
    """The tensors of a file that are taken, by Paceline's names."""

    name: str
    layout: Layout
    tensors: Mapping[str, Tensor]
    their_names: Mapping[str, str]

    @classmethod
    def of_tensors(cls, name: str, layout: Layout, found: Mapping[str, Tensor]) -> "Checkpoint":
        theirs = {ours: key for key in found if (ours := layout.our_name(key))}
        checkpoint = cls(name, layout, {ours: found[key] for ours, key in theirs.items()}, theirs)
        if not theirs:
            fitting = [kind for kind, other in LAYOUTS.items() if any(map(other.our_name, found))]
            raise InputError(
                f"{name} has none of the tensors of {layout.title}'s {layout.file}. "
                + (f"Use --kind {' or '.join(fitting)}." if fitting else "Give that file.")
            )
        if extra := [key for key in found if layout.is_taken(key) and not layout.our_name(key)]:
            raise checkpoint.other_network(f"it also has {extra[0]!r}")
        return checkpoint

    def other_network(self, difference: str) -> InputError:
        return InputError(
            f"{self.name} is not of the network that {self.layout.title} published: {difference}. "
            "Check --kind. For a network that was changed, write an encoder of your own."
        )

    def width(self, name: str) -> int:
        """Returns the number of a linear layer's outputs."""
        if name not in self.tensors or self.tensors[name].dim() != 2:
            raise self.other_network(f"it has no linear layer to be Paceline's {name}")
        return len(self.tensors[name])


def _settings(checkpoint: Checkpoint) -> tuple[AgentConfig, ObjectiveConfig]:
    """Returns the settings of networks as wide as the checkpoint's."""
    tensors, layout, validate = checkpoint.tensors, checkpoint.layout, UserSettings().validate
    agent: dict[str, Any] = {"encoder": layout.encoder}
    no_objective = ObjectiveConfig.model_validate({})
    if layout.has_actor:
        agent["feature_size"] = checkpoint.width(_ACTOR_TRUNK)
        agent["hidden_size"] = checkpoint.width("actor.1.0.weight")
        return validate("agent.", DrQV2Config, agent), no_objective
    if layout is LAYOUTS["premier-taco"]:
        agent["encoder_trunk"] = checkpoint.width(_ENCODER_TRUNK)
    if _PROJECTOR not in tensors:
        return validate("agent.", AgentConfig, agent), no_objective
    has_norm = "aux.projector.1.running_mean" in tensors
    aux = {"name": "simtpr", "width": checkpoint.width(_PROJECTOR)}
    aux["projector_batch_norm"] = has_norm
    return validate("agent.", AgentConfig, agent), validate("aux.", SimTprConfig, aux)


def _empty_networks(agent: AgentConfig, aux: ObjectiveConfig, spec: EnvSpec) -> dict[str, Tensor]:
    if isinstance(agent, DrQV2Config):
        return DrQV2Policy(agent, spec).state_dict()
    encoder = make_encoder(agent, spec)
    tensors = encoder.state_dict(prefix="encoder.")
    if isinstance(aux, SimTprConfig):
        objective = SimTpr(aux, ObjectiveContext(spec, agent, encoder))
        tensors |= objective.projector.state_dict(prefix="aux.projector.")
    return tensors


def _require_channels(checkpoint: Checkpoint, spec: EnvSpec, task: str) -> None:
    first = next((checkpoint.tensors[n] for n in _FIRST_LAYERS if n in checkpoint.tensors), None)
    if (
        first is None
        or first.dim() != 4
        or (channels := first.shape[1]) == spec.observation_shape[0]
    ):
        return
    is_grey = channels % 3 != 0 or (checkpoint.layout is LAYOUTS["simtpr"])
    raise InputError(
        f"{checkpoint.name} takes {channels} channels, but {task} gives {spec.observation_text}. "
        f"Check --task, or add env.grayscale={str(is_grey).lower()} "
        f"env.frame_stack={channels if is_grey else channels // 3}."
    )


def _require_shapes(checkpoint: Checkpoint, ours: Mapping[str, Tensor], task: str) -> None:
    if lacking := ours.keys() - checkpoint.tensors.keys():
        raise checkpoint.other_network(f"it has nothing to be Paceline's {min(lacking)}")
    for name, tensor in checkpoint.tensors.items():
        theirs, shape = checkpoint.their_names[name], tuple(tensor.shape)
        if name not in ours:
            raise checkpoint.other_network(f"it also has {theirs!r}")
        if shape == (wanted := tuple(ours[name].shape)):
            continue
        if name in _READ_FLAT_MAPS:
            raise InputError(
                f"{checkpoint.name} was trained on frames of another size: {theirs} reads "
                f"{shape[1]:,} features, and these frames give {wanted[1]:,}. Add the env.size "
                "that it was trained with, which in the authors' code is 84."
            )
        if name.startswith(_ACTOR_OUTPUT) and shape[1:] == wanted[1:] and shape:
            raise InputError(
                f"The actor in {checkpoint.name} gives {shape[0]} numbers, but an action of {task} "
                f"has {wanted[0]}. Give the --task that it was trained on."
            )
        raise checkpoint.other_network(f"{theirs} has the shape {shape}, not {wanted}")


def convert(
    checkpoint: Checkpoint, spec: EnvSpec, task: str
) -> tuple[AgentConfig, ObjectiveConfig, dict[str, np.ndarray]]:
    """Returns the settings and the weights of networks that compute what the checkpoint's did."""
    title = checkpoint.layout.title
    if not spec.fields.lone_uint8_image:
        raise InputError(f"{title} sees one image, but {task} gives {spec.fields}. Check --task.")
    if checkpoint.layout.has_actor and spec.discrete:
        raise InputError(f"{title}'s actions are continuous, and {task}'s are not. Check --task.")
    _require_channels(checkpoint, spec, task)
    agent, aux = _settings(checkpoint)
    with torch.random.fork_rng(devices=[]):
        ours = _empty_networks(agent, aux, spec)
        our_maps = make_encoder(agent.model_copy(update={"encoder_trunk": None}), spec).map_layout()
    _require_shapes(checkpoint, ours, task)
    weights = {}
    for name, stored in checkpoint.tensors.items():
        is_dense = stored.layout is torch.strided and not (stored.is_meta or stored.is_quantized)
        if not (is_dense and (tensor := stored.detach().to(ours[name].dtype)).isfinite().all()):
            raise InputError(
                f"In {checkpoint.name}, {checkpoint.their_names[name]} is not an array of finite "
                "numbers. If its training diverged, use an earlier checkpoint."
            )
        if name in _READ_FLAT_MAPS:
            tensor = our_maps.features(replace(our_maps, channels_last=False).maps(tensor))
        weights[name] = tensor.contiguous().numpy()
    return agent, aux, weights
