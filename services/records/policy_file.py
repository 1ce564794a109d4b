"""`policy.safetensors`: the acting weights last evaluated, with all that is needed to run them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from learner.config import AGENT_CONFIGS, AgentConfig
from paceline_base.errors import InputError
from replay.spec import EnvSpec
from services.records.tensor_file import opened_tensors, write_tensors

POLICY_FORMAT = 1


@dataclass(frozen=True)
class SavedPolicy:
    agent: AgentConfig
    spec: EnvSpec
    frame: int
    weights: Mapping[str, np.ndarray]


def write_policy(path: Path, policy: SavedPolicy) -> None:
    header = {
        "agent": policy.agent.model_dump_json(),
        "spec": json.dumps(asdict(policy.spec)),
        "frame": str(policy.frame),
    }
    write_tensors(path, POLICY_FORMAT, header, policy.weights)


def read_policy(path: Path) -> SavedPolicy:
    if not path.is_file():
        raise InputError(
            f"{path} does not exist. A run writes it after its first evaluation; a pretraining "
            "run has only an encoder, for `paceline probe` and --encoder."
        )
    with opened_tensors(path, POLICY_FORMAT) as (header, weights):
        agent, spec = json.loads(header["agent"]), EnvSpec(**json.loads(header["spec"]))
        config = AGENT_CONFIGS[agent["name"]](**agent)
        return SavedPolicy(config, spec, int(header["frame"]), weights)
