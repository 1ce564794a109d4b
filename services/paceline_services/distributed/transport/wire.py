"""How direct calls are encoded: msgpack for the structure, with arrays beside it and not copied.

A message is a header, the arrays, and then the structure. Only the classes listed here can be built
from one, so a message runs no code.
"""

import struct
from math import prod
from typing import Any

import msgpack
import numpy as np

from paceline_replay.batch import BatchRequest, Window
from paceline_replay.block import Block
from paceline_replay.codec import EncodedFrames, PackedFrames
from paceline_replay.mirror import Mirror, Refill
from paceline_replay.rows import PackedWindows
from paceline_replay.shard import Answer, ColumnUpdate, Draw, ShardStats
from paceline_services.acting.remote_player import ActionReply, ActionRequest
from paceline_services.weights.blob import Version

HEADER = struct.Struct("<Q")  # The bytes of the rest of the message.
_TRAILER = struct.Struct("<Q")  # Where the structure begins.
_ALIGNMENT = 8
_PADDING = memoryview(bytes(_ALIGNMENT))
_RECORDS = (
    *(Block, EncodedFrames, ColumnUpdate, BatchRequest, Window, Mirror),
    *(Answer, Draw, PackedWindows, PackedFrames, Refill, ShardStats, ActionRequest, ActionReply),
)
_NUMBERS = {kind: number for number, kind in enumerate(_RECORDS)}
_ARRAY, _TUPLE, _VERSION, _BIG_INTEGER = range(-4, 0)


def encode(value: Any) -> list[memoryview]:
    """Returns the pieces of a message. They are views of the value's arrays, which must not change
    until the message is sent."""
    pieces, end = [_PADDING], 0

    def tagged(item: Any) -> Any:
        nonlocal end
        kind = type(item)
        if kind in _NUMBERS:
            return {None: [_NUMBERS[kind], *vars(item).values()]}
        if isinstance(item, np.ndarray) and not item.dtype.hasobject:
            start, size = end, item.nbytes
            if size:
                pieces.append(item.ravel().view(np.uint8).data)
            if padding := -size % _ALIGNMENT:
                pieces.append(_PADDING[:padding])
            end += size + padding
            return {None: [_ARRAY, item.dtype.str, start, *item.shape]}
        if kind is tuple or kind is Version:
            return {None: [_TUPLE if kind is tuple else _VERSION, *item]}
        if isinstance(item, np.generic):
            return item.item()
        if kind is int:  # Random generators have 128-bit state.
            return {None: [_BIG_INTEGER, str(item)]}
        raise TypeError(f"a direct call cannot carry a {kind.__name__}")

    structure = msgpack.packb(value, default=tagged, strict_types=True) + _TRAILER.pack(end)
    pieces[0] = memoryview(HEADER.pack(end + len(structure)))
    pieces.append(memoryview(structure))
    return pieces


def decode(body: np.ndarray) -> Any:
    """Returns the value in what follows a header. Its arrays are views of those bytes."""

    def untagged(mapping: dict[Any, Any]) -> Any:
        if None not in mapping:
            return mapping
        number, *parts = mapping[None]
        if number == _ARRAY:
            # `frombuffer` refuses a type that holds objects, which `ndarray` would not.
            return np.frombuffer(body, parts[0], prod(parts[2:]), parts[1]).reshape(parts[2:])
        if number >= 0:
            return _RECORDS[number](*parts)
        if number == _TUPLE:
            return tuple(parts)
        return Version(*parts) if number == _VERSION else int(parts[0])

    view = body.data
    (start,) = _TRAILER.unpack(view[-_TRAILER.size :])
    structure = view[start : -_TRAILER.size]
    return msgpack.unpackb(structure, object_hook=untagged, strict_map_key=False)
