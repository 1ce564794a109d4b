"""safetensors files with a format version and a checksum."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy

from paceline_base.errors import InputError
from paceline_learner.encoders.migration import name_without_padding, with_added_buffers
from paceline_replay.spec import EnvSpec
from paceline_services.checkpoints.storage import sha256
from paceline_services.planning.experience import Experience
from paceline_services.system.files import write_atomically

Arrays = Mapping[str, np.ndarray]


def checksum(arrays: Arrays) -> str:
    return sha256(b"".join(arrays[name].tobytes() for name in sorted(arrays)))


def write_tensors(path: Path, version: int, header: dict[str, str], arrays: Arrays) -> None:
    header = {"format": str(version), "sha256": checksum(arrays), **header}
    write_atomically(path, safetensors.numpy.save(dict(arrays), header), durable=True)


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
    try:
        with safetensors.safe_open(path, "numpy") as file:
            header = file.metadata()
            if int(header["format"]) > version:
                raise InputError(f"{path} is from a newer Paceline. Upgrade Paceline.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if checksum(arrays) != header["sha256"]:
            raise ValueError("it does not match its checksum")
        yield _migrated(header, arrays) if int(header["format"]) < 3 else (header, arrays)
    except InputError:
        raise
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} is damaged ({error}). `paceline resume` writes it again."
        ) from error
