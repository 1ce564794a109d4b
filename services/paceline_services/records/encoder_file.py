"""`encoder.safetensors`: a pretrained encoder, the input that it expects, and its projector."""

import json
import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paceline_base.errors import InputError
from paceline_learner.config import AgentConfig
from paceline_learner.encoders.config import CROPPED_SUFFIX, EncoderConfig, covering_side
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_replay.spec import EnvSpec
from paceline_services.planning.experience import Experience
from paceline_services.planning.plan import RunPlan
from paceline_services.records.directory import RunDirectory
from paceline_services.records.policy_file import POLICY_FORMAT
from paceline_services.records.tensor_file import (
    Arrays,
    experience_header,
    experience_in,
    opened_tensors,
    write_tensors,
)

log = logging.getLogger(__name__)
ENCODER_FORMAT = 3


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
    header = {
        "agent": plan.config.agent.model_dump_json(),
        "aux": plan.config.aux.model_dump_json(),
        "spec": json.dumps(plan.facts.spec.to_json()),
        **experience_header(plan.experience_after(updates)),
    }
    write_tensors(path, ENCODER_FORMAT, header, weights)


def read_encoder(source: Path) -> SavedEncoder:
    """Reads the encoder of a pretraining run, of its `encoder.safetensors`, or of any other run's
    policy."""
    path = source
    if not source.is_file():
        directory = RunDirectory(source)
        directory.require_run()
        path = directory.policy if directory.policy.exists() else directory.encoder
        if not path.exists():
            raise InputError(f"{source} has saved no encoder yet. Let it run, or resume it.")
        if (status := directory.read_status()["status"]) != "finished":
            log.warning("%s is %s, so its encoder is not fully trained.", source, status)
    is_policy = path.name.endswith(RunDirectory(path.parent).policy.name)
    with opened_tensors(path, POLICY_FORMAT if is_policy else ENCODER_FORMAT) as (header, arrays):
        agent, aux, spec = (json.loads(header.get(name, "{}")) for name in ("agent", "aux", "spec"))
        return SavedEncoder(
            path,
            AgentConfig(**{key: agent[key] for key in agent.keys() & AgentConfig.model_fields}),
            EnvSpec.from_json(spec),
            _under("encoder.", arrays),
            OBJECTIVES.config_class(aux["name"])(**aux) if aux.get("name") in OBJECTIVES else None,
            _under("aux.", arrays),
            experience_in(header),
        )
