"""Acting weights as one msgpack message, with names, shapes, dtypes and a checksum."""

import zlib
from collections.abc import Mapping
from typing import NamedTuple

import msgpack
import numpy as np

BLOB_FORMAT = 1


class Version(NamedTuple):
    incarnation: int  # Of the learner, whose count goes back when it reloads a checkpoint.
    updates: int


def _checksum(arrays: list[list]) -> int:
    checksum = 0
    for *header, data in arrays:
        checksum = zlib.crc32(data, zlib.crc32(msgpack.packb(header), checksum))
    return checksum


def encode_weights(version: Version, weights: Mapping[str, np.ndarray]) -> bytes:
    arrays = [[name, a.shape, a.dtype.str, a.tobytes()] for name, a in weights.items()]
    return msgpack.packb(
        {"format": BLOB_FORMAT, "version": version, "arrays": arrays, "crc32": _checksum(arrays)}
    )


def decode_weights(blob: bytes) -> tuple[Version, dict[str, np.ndarray]]:
    message = msgpack.unpackb(blob)
    if message["format"] != BLOB_FORMAT:
        raise ValueError(f"weights have format {message['format']}; this reads {BLOB_FORMAT}")
    if _checksum(message["arrays"]) != message["crc32"]:
        raise ValueError("weights do not match their checksum")
    weights = {
        name: np.frombuffer(data, dtype).reshape(shape)
        for name, shape, dtype, data in message["arrays"]
    }
    return Version(*message["version"]), weights
