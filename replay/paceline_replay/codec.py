"""Lossless frame compression, against the latest key frame of a chunk.

A frame is a tag byte, and then:
- `_RAW`: its pixels. For a small key frame, or one that serves a whole interval, since every draw
  needs one.
- `_LZ4`: an LZ4 block of a key frame, or of another frame's XOR with its key frame.
- `_PATCH`: the four-byte words that differ from the key frame, then their two-byte places.
"""

import ctypes
import functools
import math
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
_FEWEST_LZ4_BYTES = 256  # For a smaller frame, LZ4 would mostly spend time on clearing its table.
_PATCH_ALLOWANCE = 1.5  # It may be this much larger than LZ4, as it decodes several times faster.

# C entry points, so that a whole batch is coded in one call that does not hold the GIL.
_decompress = ctypes.CDLL(lz4.block._block.__file__).LZ4_decompress_safe
_decompress.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int, ctypes.c_int)
_decompress.restype = ctypes.c_int
_compress = ctypes.CDLL(lz4.block._block.__file__).LZ4_compress_default
_compress.argtypes, _compress.restype = _decompress.argtypes, ctypes.c_int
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

    @classmethod
    def joined(cls, parts: Sequence["EncodedFrames"]) -> "EncodedFrames":
        return cls(
            np.concatenate([p.data for p in parts]), np.concatenate([p.sizes for p in parts])
        )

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
        block = frames if isinstance(frames, EncodedFrames) else EncodedFrames.of(frames)
        keys = key_frame_indices(len(frames)) if compressed else None
        return cls(block.data, block.sizes, keys, np.ones(len(frames), bool))

    @property
    def count(self) -> int:
        return int(np.count_nonzero(self.wanted))


def key_frame_indices(count: int) -> np.ndarray:
    return np.arange(count) // KEY_FRAME_INTERVAL * KEY_FRAME_INTERVAL


def encode_chunks(
    frames: np.ndarray, rows: np.ndarray, chunk_rows: np.ndarray, compress: bool = True
) -> EncodedFrames:
    """Encodes these rows of a contiguous array of frames, as chunks of so many rows each."""
    pixels = frames.reshape(len(frames), math.prod(frames.shape[1:]))
    if not compress:
        return EncodedFrames(pixels[rows].ravel(), np.full(len(rows), pixels.shape[1], np.int32))
    counts = np.ascontiguousarray(chunk_rows)
    return EncodedFrames(*_encode(_compress, copy_memory, pixels, rows, counts))


def encode_frames(frames: Sequence[np.ndarray] | np.ndarray) -> list[bytes]:
    """Encodes consecutive frames as one chunk."""
    pixels = np.require(frames, np.uint8, ["C", "W"])
    return list(encode_chunks(pixels, np.arange(len(pixels)), np.array([len(pixels)])))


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
def _encode(
    compress: Any, copy: Any, pixels: np.ndarray, rows: np.ndarray, chunk_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    length = pixels.shape[1]
    most = 2 * length + 32  # More than a patch of every word takes, and than LZ4's worst.
    data, sizes = np.empty(len(rows) * (most + 1), np.uint8), np.empty(len(rows), np.int32)
    can_patch = length % _WORD_BYTES == 0 and length <= _WORD_BYTES << 8 * _PLACE_BYTES
    difference, word_count = np.empty(length, np.uint8), length // _WORD_BYTES
    changes = difference[: word_count * _WORD_BYTES].view(np.uint32)
    places = np.empty(word_count + 1, np.uint16)
    index = end = key = 0
    for count in chunk_rows:
        for place in range(count):
            row, body = rows[index], data.ctypes.data + np.uint64(end + 1)
            frame, is_small = (
                pixels.ctypes.data + np.uint64(row * length),
                length < _FEWEST_LZ4_BYTES,
            )
            if place % KEY_FRAME_INTERVAL == 0:
                key = row
                if is_small or count - place >= KEY_FRAME_INTERVAL:
                    tag, size = _RAW, length
                    copy(body, frame, length)
                else:
                    tag, size = _LZ4, compress(frame, body, length, most)
            else:
                for pixel in range(length):
                    difference[pixel] = pixels[row, pixel] ^ pixels[key, pixel]
                changed = 0
                for word in range(word_count if can_patch else 0):
                    changed += changes[word] != 0
                patch_bytes = (_WORD_BYTES + _PLACE_BYTES) * changed
                tag, size = _PATCH, patch_bytes
                # LZ4 never gives less than a 255th, so it cannot beat so small a patch.
                if not (can_patch and (is_small or patch_bytes <= length // _LZ4_LARGEST_RATIO)):
                    tag, size = _LZ4, compress(difference.ctypes.data, body, length, most)
                if can_patch and (tag == _PATCH or patch_bytes <= _PATCH_ALLOWANCE * size):
                    tag, size, changed = _PATCH, patch_bytes, 0
                    for word in range(word_count):
                        places[changed] = word
                        changed += changes[word] != 0
                    for n in range(changed):
                        at, source = end + 1 + _WORD_BYTES * n, _WORD_BYTES * np.int64(places[n])
                        for byte in range(_WORD_BYTES):
                            data[at + byte] = pixels[row, source + byte]
                    after_words = body + np.uint64(_WORD_BYTES * changed)
                    copy(after_words, places.ctypes.data, _PLACE_BYTES * changed)
            data[end], sizes[index] = tag, size + 1
            index, end = index + 1, end + size + 1
    return data[:end].copy(), sizes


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
