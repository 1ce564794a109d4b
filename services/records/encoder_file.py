"""`encoder.safetensors`: a pretrained encoder, the input that it expects, and its projector."""

import json
import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path

from learner.config import AgentConfig
from learner.objectives.config import ObjectiveConfig
from learner.objectives.registry import BUILT_IN
from paceline_base.errors import InputError
from replay.spec import EnvSpec
from services.records.directory import RunDirectory
from services.records.policy_file import read_policy
from services.records.tensor_file import Arrays, opened_tensors, write_tensors

log = logging.getLogger(__name__)
ENCODER_FORMAT = 1


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {n.removeprefix(prefix): array for n, array in arrays.items() if n.startswith(prefix)}


def _input_text(spec: EnvSpec) -> str:
    colour = "grey" if spec.channels == 1 else "colour"
    return f"{spec.frame_stack} {colour} frames of {spec.size}×{spec.size}"


@dataclass(frozen=True)
class SavedEncoder:
    path: Path
    agent: AgentConfig
    spec: EnvSpec
    weights: Arrays
    aux: ObjectiveConfig | None = None  # If it is built in; a user's own is never imported.
    projector: Arrays = field(default_factory=dict)  # Named as within the objective.

    @property
    def architecture(self) -> dict[str, str | int | None]:
        return {"encoder": self.agent.encoder, "encoder_trunk": self.agent.encoder_trunk}

    def require_architecture(self, agent: AgentConfig) -> None:
        for key, value in self.architecture.items():
            if getattr(agent, key) != value:
                raise InputError(
                    f"The encoder in {self.path} has agent.{key}={value}, not "
                    f"{getattr(agent, key)}. Remove that setting: it follows from the encoder."
                )

    def require_input(self, spec: EnvSpec, tasks: str, from_data: bool) -> None:
        own = self.spec
        if (own.frame_shape, own.frame_stack) != (spec.frame_shape, spec.frame_stack):
            settings = f"env.size={own.size} env.grayscale={str(own.channels == 1).lower()}"
            settings += f" env.frame_stack={own.frame_stack}"
            fix = f"Use data collected with {settings}" if from_data else f"Add {settings}"
            raise InputError(
                f"The encoder in {self.path} takes {_input_text(own)}, shape "
                f"{own.observation_shape}, but {tasks} gives {_input_text(spec)}, shape "
                f"{spec.observation_shape}. {fix}, or pretrain on frames like these."
            )


def write_encoder(
    path: Path, agent: AgentConfig, aux: ObjectiveConfig, spec: EnvSpec, weights: Arrays
) -> None:
    """`weights` are named `encoder.*` and `aux.*`."""
    header = {"agent": agent.model_dump_json(), "aux": aux.model_dump_json()}
    write_tensors(path, ENCODER_FORMAT, header | {"spec": json.dumps(asdict(spec))}, weights)


def read_encoder(source: Path) -> SavedEncoder:
    """From a pretraining run, its `encoder.safetensors`, or any other run's policy."""
    path = source
    if not source.is_file():
        directory = RunDirectory(source)
        directory.require_run()
        path = directory.policy if directory.policy.exists() else directory.encoder
        if not path.exists():
            raise InputError(f"{source} has saved no encoder yet. Let it run, or resume it.")
        if (status := directory.read_status()["status"]) != "finished":
            log.warning("%s is %s, so its encoder is not fully trained.", source, status)
    if path.name == RunDirectory(path.parent).policy.name:
        policy = read_policy(path)
        return SavedEncoder(path, policy.agent, policy.spec, _under("encoder.", policy.weights))
    with opened_tensors(path, ENCODER_FORMAT) as (header, arrays):
        agent, aux, spec = (json.loads(header[name]) for name in ("agent", "aux", "spec"))
        return SavedEncoder(
            path,
            AgentConfig(**agent),
            EnvSpec(**spec),
            _under("encoder.", arrays),
            BUILT_IN[aux["name"]][0](**aux) if aux["name"] in BUILT_IN else None,
            _under("aux.", arrays),
        )
