"""Acting weights as one message: a msgpack header with names, shapes and dtypes, then the arrays'
bytes, then an XXH3 checksum of both. Reading it copies nothing."""

import io
import math
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgpack
import numpy as np
import xxhash

from paceline_learner.encoders.migration import with_added_buffers

BLOB_FORMAT = 3
_CHECKSUM_BYTES = 8
_ALIGNMENT_BYTES = 8
_DAMAGED = "weights do not match their checksum"


class Version(NamedTuple):
    incarnation: int  # Of the learner, whose count goes back when it reloads a checkpoint.
    updates: int


def encode_weights(version: Version, weights: Mapping[str, np.ndarray]) -> bytes:
    arrays = [[name, array.shape, array.dtype.str] for name, array in weights.items()]
    header = msgpack.packb({"format": BLOB_FORMAT, "version": version, "arrays": arrays})
    parts: list[Any] = []
    for part in (header, *(array.ravel().view(np.uint8).data for array in weights.values())):
        parts += [part, bytes(-len(part) % _ALIGNMENT_BYTES)]
    checksum = xxhash.xxh3_64()
    for part in parts:
        checksum.update(part)
    return b"".join([*parts, checksum.digest()])


def decode_weights(blob: bytes) -> tuple[Version, dict[str, np.ndarray]]:
    reader = msgpack.Unpacker(io.BytesIO(blob), max_buffer_size=len(blob))
    header = reader.unpack()
    if header["format"] == 1:
        return Version(*header["version"]), with_added_buffers(_arrays_of_format_1(header))
    if header["format"] > BLOB_FORMAT:
        raise ValueError(f"weights have format {header['format']}; this reads {BLOB_FORMAT}")
    if xxhash.xxh3_64_digest(memoryview(blob)[:-_CHECKSUM_BYTES]) != blob[-_CHECKSUM_BYTES:]:
        raise ValueError(_DAMAGED)
    weights, start = {}, reader.tell()
    for name, shape, dtype in header["arrays"]:
        start += -start % _ALIGNMENT_BYTES
        weights[name] = np.frombuffer(blob, dtype, math.prod(shape), start).reshape(shape)
        start += weights[name].nbytes
    is_current = header["format"] == BLOB_FORMAT
    return Version(*header["version"]), weights if is_current else with_added_buffers(weights)


def _arrays_of_format_1(message: dict[str, Any]) -> dict[str, np.ndarray]:
    """Checkpoints before version 3 hold these: all is in the msgpack message, with a CRC-32."""
    checksum = 0
    for *header, data in message["arrays"]:
        checksum = zlib.crc32(data, zlib.crc32(msgpack.packb(header), checksum))
    if checksum != message["crc32"]:
        raise ValueError(_DAMAGED)
    return {
        name: np.frombuffer(data, dtype).reshape(shape)
        for name, shape, dtype, data in message["arrays"]
    }
