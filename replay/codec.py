"""Lossless frame compression: LZ4 of each frame's XOR with the latest key frame of its chunk."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lz4.block
import numba
import numpy as np

KEY_FRAME_INTERVAL = 16  # Part of the stored format.

# lz4's C entry point, so that a whole batch decodes in one call that does not hold the GIL.
_decompress = ctypes.CDLL(lz4.block._block.__file__).LZ4_decompress_safe
_decompress.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int)
_decompress.restype = ctypes.c_int


@dataclass
class PackedFrames:
    data: bytes
    sizes: np.ndarray  # (N,) compressed bytes of each frame.
    key_frames: np.ndarray  # (N,) index of each frame's key frame, never after the frame itself.


def key_frame_indices(count: int) -> np.ndarray:
    return np.arange(count) // KEY_FRAME_INTERVAL * KEY_FRAME_INTERVAL


def encode_frames(frames: Sequence[np.ndarray]) -> list[bytes]:
    encoded = []
    for index, key in enumerate(key_frame_indices(len(frames))):
        pixels = frames[index] if key == index else frames[index] ^ frames[key]
        encoded.append(lz4.block.compress(pixels.tobytes(), store_size=False))
    return encoded


def decode_frames(packed: PackedFrames, out: np.ndarray) -> None:
    """Decode into `out`, a contiguous uint8 array with one frame in each row."""
    if not len(out):
        return
    data = np.frombuffer(packed.data, np.uint8)
    if not _decode(_decompress, data, packed.sizes, packed.key_frames, out.reshape(len(out), -1)):
        raise ValueError("a compressed frame is damaged, or has another shape than the task's")


@numba.njit(cache=True, nogil=True)
def _decode(
    decompress: Any, data: np.ndarray, sizes: np.ndarray, key_frames: np.ndarray, out: np.ndarray
) -> bool:
    if len(sizes) != len(out) or sizes.sum() != len(data):
        return False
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
