"""Lossless frame compression: LZ4 of each frame's XOR with the latest key frame of its chunk."""

import ctypes
import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import lz4.block
import numpy as np

from replay.compiled import compiled

KEY_FRAME_INTERVAL = 16  # Part of the stored format.

# lz4's C entry point, so that a whole batch decodes in one call that does not hold the GIL.
_decompress = ctypes.CDLL(lz4.block._block.__file__).LZ4_decompress_safe
_decompress.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int)
_decompress.restype = ctypes.c_int


@dataclass
class PackedFrames:
    data: np.ndarray  # uint8. If not compressed, a blank frame follows the N.
    sizes: np.ndarray  # (N,) compressed bytes of each frame.
    # (N,) index of each frame's key frame, which begins its run of frames. None: not compressed.
    key_frames: np.ndarray | None


def key_frame_indices(count: int) -> np.ndarray:
    return np.arange(count) // KEY_FRAME_INTERVAL * KEY_FRAME_INTERVAL


def encode_frames(frames: Sequence[np.ndarray]) -> list[bytes]:
    encoded = []
    for index, key in enumerate(key_frame_indices(len(frames))):
        pixels = frames[index] if key == index else frames[index] ^ frames[key]
        encoded.append(lz4.block.compress(pixels.tobytes(), store_size=False))
    return encoded


def decode_frames(packed: PackedFrames, out: np.ndarray, threads: int = 1) -> None:
    """Decode into `out`, a contiguous uint8 array with one frame in each row."""
    if not len(out):
        return
    data, keys, sizes = packed.data, packed.key_frames, packed.sizes
    if keys is None:
        out[:] = data[: out.size].reshape(out.shape)
        return
    rows = out.reshape(len(out), -1)

    def decode(start: int, end: int) -> bool:
        own = data[sizes[:start].sum() : sizes[:end].sum()]
        return _decode(_decompress, own, sizes[start:end], keys[start:end] - start, rows[start:end])

    if len(sizes) != len(out) or sizes.sum() != len(data):
        intact = False
    elif threads == 1:
        intact = _decode(_decompress, data, sizes, keys, rows)
    else:
        edges = [*keys[np.arange(threads) * len(out) // threads], len(out)]
        intact = all(list(_pool(threads).map(decode, edges[:-1], edges[1:])))
    if not intact:
        raise ValueError("a compressed frame is damaged, or has another shape than the task's")


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "decode")


@compiled
def _decode(
    decompress: Any, data: np.ndarray, sizes: np.ndarray, key_frames: np.ndarray, out: np.ndarray
) -> bool:
    start = 0
    for index in range(len(sizes)):
        frame = out[index]
        source = data[start:].ctypes.data
        if decompress(source, frame.ctypes.data, sizes[index], len(frame)) != len(frame):
            return False
        start += sizes[index]
        if key_frames[index] != index:
            key = out[key_frames[index]]
            for pixel in range(len(frame)):
                frame[pixel] ^= key[pixel]
    return True
