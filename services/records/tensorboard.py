"""TensorBoard's event records, written here: its writers import torch, and hide a full disk."""

import struct
from collections.abc import Mapping

import google_crc32c
import numpy as np

_CRC_MASK = 0xA282EAD8


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _nested(field: int, body: bytes) -> bytes:
    return bytes([field << 3 | 2]) + _varint(len(body)) + body


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _CRC_MASK) & 0xFFFFFFFF)


def _record(wall_time: float, fields: bytes) -> bytes:
    event = b"\x09" + struct.pack("<d", wall_time) + fields
    length = struct.pack("<Q", len(event))
    return length + _checksum(length) + event + _checksum(event)


def header_record(wall_time: float) -> bytes:
    return _record(wall_time, _nested(3, b"brain.Event:2"))


def scalars_record(wall_time: float, step: int, scalars: Mapping[str, float]) -> bytes:
    summary = b"".join(
        _nested(1, _nested(1, tag.encode()) + b"\x15" + np.array(value, "<f4").tobytes())
        for tag, value in scalars.items()
    )
    return _record(wall_time, b"\x10" + _varint(step) + _nested(5, summary))
