"""Lossless frame compression, against the latest key frame of a chunk.

A frame is a tag byte, and then:
- `_RAW`: its pixels. For a key frame that serves a whole interval, since every draw needs one.
- `_LZ4`: an LZ4 block of a key frame, or of another frame's XOR with its key frame.
- `_PATCH`: the four-byte words that differ from the key frame, then their two-byte places.
"""

import ctypes
import functools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import lz4.block
import numpy as np

from paceline_base.compiled import compiled

CODEC_VERSION = 2
KEY_FRAME_INTERVAL = 32  # Part of the stored format, as the tags are.
_VERSION_1_INTERVAL = 16
_LZ4_LARGEST_RATIO = 256
_RAW, _LZ4, _PATCH = range(3)
_WORD_BYTES, _PLACE_BYTES = 4, 2
_PATCH_ALLOWANCE = 1.5  # It may be this much larger than LZ4, as it decodes several times faster.

# C entry points, so that a whole batch decodes in one call that does not hold the GIL.
_decompress = ctypes.CDLL(lz4.block._block.__file__).LZ4_decompress_safe
_decompress.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int)
_decompress.restype = ctypes.c_int
copy_memory = ctypes.CDLL(None).memcpy
copy_memory.argtypes, copy_memory.restype = (ctypes.c_size_t,) * 3, None


@dataclass(eq=False)
class EncodedFrames(Sequence[bytes]):
    """Consecutive encoded frames in one block of memory, which is a shard's only copy of them."""

    data: np.ndarray  # uint8
    sizes: np.ndarray  # (N,) int32

    @classmethod
    def of(cls, frames: Sequence[bytes]) -> "EncodedFrames":
        data = np.frombuffer(bytearray().join(frames), np.uint8)
        return cls(data, np.array([len(frame) for frame in frames], np.int32))

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[bytes]:
        ends = self.sizes.cumsum().tolist()
        return (self.data[start:end].tobytes() for start, end in pairwise([0, *ends]))

    def __getitem__(self, index: Any) -> Any:
        return [*self][index]


@dataclass
class PackedFrames:
    data: np.ndarray  # uint8. If not compressed, a blank frame follows the N.
    sizes: np.ndarray  # (N,) compressed bytes of each frame.
    # (N,) index of each frame's key frame, which begins its run of frames. None: not compressed.
    key_frames: np.ndarray | None
    wanted: np.ndarray  # (N,) false for a key frame that is there only to decode others.

    @classmethod
    def of_chunk(cls, frames: Sequence[bytes], compressed: bool = True) -> "PackedFrames":
        block = EncodedFrames.of([*frames])
        keys = key_frame_indices(len(frames)) if compressed else None
        return cls(block.data, block.sizes, keys, np.ones(len(frames), bool))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.wanted))


def key_frame_indices(count: int) -> np.ndarray:
    return np.arange(count) // KEY_FRAME_INTERVAL * KEY_FRAME_INTERVAL


def _lz4(pixels: np.ndarray) -> bytes:
    return bytes([_LZ4]) + lz4.block.compress(pixels.tobytes(), store_size=False)


def _encode_against(key: np.ndarray, frame: np.ndarray) -> bytes:
    difference = (frame ^ key).ravel()
    block = _lz4(difference)
    if frame.size % _WORD_BYTES or frame.size > _WORD_BYTES << 8 * _PLACE_BYTES:
        return block
    places = (difference.view("<u4") != 0).nonzero()[0]
    if (_WORD_BYTES + _PLACE_BYTES) * len(places) > _PATCH_ALLOWANCE * len(block):
        return block
    words = frame.ravel().view("<u4")[places]
    return bytes([_PATCH]) + words.tobytes() + places.astype("<u2").tobytes()


def encode_frames(frames: Sequence[np.ndarray]) -> list[bytes]:
    encoded = []
    for start in range(0, len(frames), KEY_FRAME_INTERVAL):
        key, *others = frames[start : start + KEY_FRAME_INTERVAL]
        serves_all = len(others) == KEY_FRAME_INTERVAL - 1
        encoded.append(bytes([_RAW]) + key.tobytes() if serves_all else _lz4(key))
        encoded += [_encode_against(key, frame) for frame in others]
    return encoded


def upgrade_frames(blocks: Sequence[bytes]) -> list[bytes]:
    """Re-encode version 1, in which every frame is an LZ4 block with no tag."""
    frames: list[np.ndarray] = []
    for index, block in enumerate(blocks):
        data = lz4.block.decompress(block, uncompressed_size=_LZ4_LARGEST_RATIO * len(block))
        pixels, behind = np.frombuffer(data, np.uint8), index % _VERSION_1_INTERVAL
        frames.append(pixels ^ frames[-behind] if behind else pixels)
    return encode_frames(frames)


def decode_frames(packed: PackedFrames, out: np.ndarray, threads: int = 1) -> None:
    """Decode into `out`, a contiguous uint8 array with one wanted frame in each row."""
    if not len(out):
        return
    data, keys, sizes, wanted = packed.data, packed.key_frames, packed.sizes, packed.wanted
    if keys is None:
        out[:] = data[: out.size].reshape(out.shape)
        return
    rows = out.reshape(len(out), -1)

    def decode(start: int, end: int) -> bool:
        span, is_key = slice(start, end), keys[start:end] == np.arange(start, end)
        source, target = data[sizes[:start].sum() :], rows[wanted[:start].sum() :]
        return _decode(_decompress, copy_memory, source, sizes[span], is_key, wanted[span], target)

    if packed.count != len(out) or sizes.sum() != len(data):
        intact = False
    elif threads == 1:
        intact = decode(0, len(keys))
    else:
        edges = [*keys[np.arange(threads) * len(keys) // threads], len(keys)]
        intact = all(list(_pool(threads).map(decode, edges[:-1], edges[1:])))
    if not intact:
        raise ValueError("a compressed frame is damaged, or has another shape than the task's")


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads, "decode")


@compiled
def _decode(
    decompress: Any,
    copy: Any,
    data: np.ndarray,
    sizes: np.ndarray,
    is_key: np.ndarray,
    wanted: np.ndarray,
    out: np.ndarray,
) -> bool:
    length = out.shape[1]
    key, difference = np.zeros(length, np.uint8), np.empty(length, np.uint8)
    end = row = 0
    for index in range(len(sizes)):
        start, end = end, end + sizes[index]
        if end <= start:
            return False
        tag, body = data[start], data[start + 1 : end]
        if tag == _LZ4:
            target = key if is_key[index] else difference
            if decompress(body.ctypes.data, target.ctypes.data, len(body), length) != length:
                return False
        elif tag == _RAW and is_key[index] and len(body) == length:
            copy(key.ctypes.data, body.ctypes.data, length)
        elif tag != _PATCH or is_key[index] or len(body) % (_WORD_BYTES + _PLACE_BYTES):
            return False
        if not wanted[index]:
            continue
        frame, row = out[row], row + 1
        if tag == _LZ4 and not is_key[index]:
            for pixel in range(length):
                frame[pixel] = key[pixel] ^ difference[pixel]
            continue
        copy(frame.ctypes.data, key.ctypes.data, length)
        if tag == _PATCH:
            split = len(body) // (_WORD_BYTES + _PLACE_BYTES) * _WORD_BYTES
            words, places = body[:split].view(np.uint32), body[split:].view(np.uint16)
            patched = frame[: length - length % _WORD_BYTES].view(np.uint32)
            for word in range(len(words)):
                if places[word] >= len(patched):
                    return False
                patched[places[word]] = words[word]
    return True
