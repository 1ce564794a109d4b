"""`encoder.safetensors`: a pretrained encoder, the input that it expects, and its projector."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paceline_base.arguments import PathLike
from paceline_base.errors import InputError
from paceline_learner.config import AgentConfig
from paceline_learner.encoders.config import CROPPED_SUFFIX, EncoderConfig, covering_side
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.spec import EnvSpec
from paceline_services.planning.experience import Experience
from paceline_services.planning.plan import RunPlan
from paceline_services.records.directory import ENCODER_FILE, POLICY_FILE
from paceline_services.records.policy_file import POLICY_FORMAT
from paceline_services.records.tensor_file import (
    Arrays,
    agent_header,
    agent_in,
    experience_header,
    experience_in,
    opened_tensors,
    write_tensors,
)
from paceline_services.records.weights_source import WeightsSource

log = logging.getLogger(__name__)
ENCODER_FORMAT = POLICY_FORMAT  # One reader opens both kinds of file.


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


@dataclass(frozen=True)
class SavedEncoder:
    path: Path
    agent: AgentConfig
    spec: EnvSpec
    weights: Arrays
    aux: ObjectiveConfig | None = None  # If it is built in; a user's own is never imported.
    projector: Arrays = field(default_factory=dict)  # Named as within the objective.
    experience: Experience | None = None  # Formats 1 and 2 lack it.
    source: str = ""  # The path, or the address with its commit, that gives these weights again.

    @property
    def architecture(self) -> dict[str, Any]:
        return self.agent.model_dump(include=EncoderConfig.model_fields.keys() - {"encoder_mode"})

    def require_architecture(self, agent: AgentConfig) -> None:
        plain = self.agent.encoder.removesuffix(CROPPED_SUFFIX)
        # Where images need no padding, the two names mean one network.
        is_twin = agent.encoder.removesuffix(CROPPED_SUFFIX) == plain and all(
            covering_side(plain, side) == side for side in self.spec.fields.image_sides
        )
        for key, value in self.architecture.items():
            if getattr(agent, key) != value and not (key == "encoder" and is_twin):
                raise InputError(
                    f"The encoder in {self.path} has agent.{key}={value}, not "
                    f"{getattr(agent, key)}. Remove that setting: it follows from the encoder."
                )

    def require_input(self, spec: EnvSpec, tasks: str, from_data: bool) -> None:
        if (self.spec.fields, self.spec.frame_stack) == (spec.fields, spec.frame_stack):
            return
        settings = f"env.frame_stack={self.spec.frame_stack}"
        if image := self.spec.fields.lone_uint8_image:
            grey = str(image.channels == 1).lower()
            settings = f"env.size={min(image.shape[1:])} env.grayscale={grey} {settings}"
        else:
            settings += " and that run's other env settings"
        fix = f"Use data collected with {settings}" if from_data else f"Add {settings}"
        raise InputError(
            f"The encoder in {self.path} takes {self.spec.observation_text}, but {tasks} gives "
            f"{spec.observation_text}. {fix}, or pretrain on frames like these."
        )


def write_encoder(path: Path, plan: RunPlan, updates: int, weights: Arrays) -> None:
    """Writes a run's encoder after so many updates. `weights` are named `encoder.*` and `aux.*`."""
    config, experience = plan.config, plan.experience_after(updates)
    write_encoder_parts(path, config.agent, config.aux, plan.facts.spec, experience, weights)


def write_encoder_parts(
    path: Path,
    agent: AgentConfig,
    aux: ObjectiveConfig,
    spec: EnvSpec,
    experience: Experience,
    weights: Arrays,
) -> None:
    # Only a built-in objective is ever read back, and a user's own may have private settings.
    objective = aux.model_dump_json(include=None if aux.name in OBJECTIVES else {"name"})
    header = {**agent_header(agent), "aux": objective, "spec": json.dumps(spec.to_json())}
    write_tensors(path, ENCODER_FORMAT, header | experience_header(experience), weights)


def read_encoder(source: PathLike) -> SavedEncoder:
    """Reads the encoder in a policy's or an encoder's file, in a folder, or at an `hf://` address.

    A folder that has both files gives its policy's encoder.
    """
    found = WeightsSource.find(source, (POLICY_FILE, ENCODER_FILE))
    if not found.file.exists():
        raise InputError(f"{found.path} has saved no encoder yet. Let it run, or resume it.")
    if found.is_run and (status := found.read_status()["status"]) != "finished":
        log.warning("%s is %s, so its encoder is not fully trained.", found.path, status)
    with opened_tensors(found.file, ENCODER_FORMAT) as (header, arrays):
        agent, aux = agent_in(header, found.file), json.loads(header.get("aux", "{}"))
        is_built_in = aux.get("name") in OBJECTIVES.keys() - {"none"}
        return SavedEncoder(
            found.file,
            AgentConfig(**{key: agent[key] for key in agent.keys() & AgentConfig.model_fields}),
            EnvSpec.from_json(json.loads(header["spec"])),
            _under("encoder.", arrays),
            OBJECTIVES.config_class(aux["name"])(**aux) if is_built_in else None,
            _under("aux.", arrays),
            experience_in(header),
            found.name,
        )
