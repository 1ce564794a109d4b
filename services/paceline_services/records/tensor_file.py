"""safetensors files with a format version and a checksum."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from paceline_base.cell_modules import open_cell_code
from paceline_base.errors import InputError
from paceline_learner.config import AgentConfig
from paceline_learner.encoders.migration import name_without_padding, with_added_buffers
from paceline_replay.spec import EnvSpec
from paceline_services.checkpoints.storage import sha256
from paceline_services.planning.experience import Experience
from paceline_services.records.private_settings import restore_agent, without_private
from paceline_services.system.files import write_atomically

Arrays = Mapping[str, np.ndarray]
_IMPORT_ADVICE = "`paceline import-weights` converts the checkpoints of some other projects."


def checksum(arrays: Arrays) -> str:
    return sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays)))


def write_tensors(path: Path, version: int, header: dict[str, str], arrays: Arrays) -> None:
    header = {"format": str(version), "sha256": checksum(arrays), **header}
    write_atomically(path, safetensors.numpy.save(dict(arrays), header), durable=True)


def agent_header(agent: AgentConfig) -> dict[str, str]:
    settings, withheld = without_private("agent", agent.model_dump(mode="json"))
    return {"agent": json.dumps(settings), "agent_withheld": json.dumps(withheld)}


def agent_in(header: dict[str, str], path: Path) -> dict[str, Any]:
    """Returns the agent's settings, unchecked: nothing that they name has been imported."""
    agent = dict(json.loads(header["agent"]))
    restore_agent(agent, json.loads(header.get("agent_withheld", "[]")), path)
    return agent


def experience_header(experience: Experience | None) -> dict[str, str]:
    return {"experience": json.dumps(experience.to_json())} if experience else {}


def experience_in(header: dict[str, str]) -> Experience | None:
    return (
        Experience.from_json(json.loads(header["experience"])) if "experience" in header else None
    )


def _migrated(header: dict[str, str], arrays: Arrays) -> tuple[dict[str, str], Arrays]:
    """Returns a policy or an encoder of format 1 or 2 in today's terms."""
    agent, spec = json.loads(header["agent"]), EnvSpec.from_json(json.loads(header["spec"]))
    agent["encoder"] = name_without_padding(agent["encoder"], spec.fields.image_sides)
    return header | {"agent": json.dumps(agent)}, with_added_buffers(arrays)


@contextmanager
def opened_tensors(path: Path, version: int) -> Iterator[tuple[dict[str, str], Arrays]]:
    """A header that the block cannot parse counts as damage too."""
    open_cell_code(path.parent)  # It imports nothing: that still needs trust.
    try:
        with safetensors.safe_open(path, "numpy") as file:
            if "spec" not in (header := file.metadata() or {}):
                raise InputError(f"{path} is no policy or encoder of Paceline's. {_IMPORT_ADVICE}")
            if int(header["format"]) > version:
                raise InputError(f"{path} is from a newer Paceline. Upgrade Paceline.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if checksum(arrays) != header["sha256"]:
            raise ValueError("it does not match its checksum")
        yield _migrated(header, arrays) if int(header["format"]) < 3 else (header, arrays)
    except InputError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        if zipfile.is_zipfile(path):
            raise InputError(f"{path} is not a safetensors file. {_IMPORT_ADVICE}") from error
        raise InputError(
            f"{path} is damaged ({error}). Copy or download it again. In its run's folder, "
            "`paceline resume` writes it again."
        ) from error
