"""msgpack with NumPy arrays: the one encoding for messages and stored state. Never pickle."""

from typing import Any

import msgpack
import numpy as np

_ARRAY, _BIG_INTEGER = 1, 2
_PLAIN_KINDS = "biuf"


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in _PLAIN_KINDS:
        body = msgpack.packb([value.dtype.str, value.shape, value.tobytes()])
        return msgpack.ExtType(_ARRAY, body)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, int):  # Random generators have 128-bit state.
        return msgpack.ExtType(_BIG_INTEGER, str(value).encode())
    raise TypeError(f"cannot store a {type(value).__name__}")


def _decode(code: int, body: bytes) -> Any:
    if code == _BIG_INTEGER:
        return int(body)
    dtype, shape, data = msgpack.unpackb(body)
    if np.dtype(dtype).kind not in _PLAIN_KINDS:
        raise ValueError(f"arrays of type {dtype} are not accepted")
    return np.frombuffer(data, dtype).reshape(shape).copy()


def pack(value: Any) -> bytes:
    return msgpack.packb(value, default=_encode)


def unpack(data: bytes) -> Any:
    return msgpack.unpackb(data, ext_hook=_decode, strict_map_key=False)
