"""`policy.safetensors`: the acting weights last evaluated, with all that is needed to run them."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from learner.config import AGENT_CONFIGS, DrQV2Config, RainbowConfig
from replay.settings import InputError
from replay.spec import EnvSpec
from services.checkpoints.storage import sha256
from services.files import write_atomically

POLICY_FORMAT = 1


@dataclass(frozen=True)
class SavedPolicy:
    agent: DrQV2Config | RainbowConfig
    spec: EnvSpec
    frame: int
    weights: Mapping[str, np.ndarray]

    def checksum(self) -> str:
        return sha256(b"".join(self.weights[name].tobytes() for name in sorted(self.weights)))


def write_policy(path: Path, policy: SavedPolicy) -> None:
    header = {
        "format": str(POLICY_FORMAT),
        "agent": policy.agent.model_dump_json(),
        "spec": json.dumps(asdict(policy.spec)),
        "frame": str(policy.frame),
        "sha256": policy.checksum(),
    }
    write_atomically(path, safetensors.numpy.save(dict(policy.weights), header), durable=True)


def read_policy(path: Path) -> SavedPolicy:
    if not path.is_file():
        raise InputError(f"{path} does not exist. A run writes it after its first evaluation.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata()
            if int(header["format"]) > POLICY_FORMAT:
                raise InputError(f"{path} is from a newer Paceline. Upgrade Paceline.")
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        agent = json.loads(header["agent"])
        spec = EnvSpec(**json.loads(header["spec"]))
        policy = SavedPolicy(
            AGENT_CONFIGS[agent["name"]](**agent), spec, int(header["frame"]), weights
        )
        if policy.checksum() != header["sha256"]:
            raise ValueError("it does not match its checksum")
    except InputError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). `paceline resume` writes it again."
        ) from error
    return policy
