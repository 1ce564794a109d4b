"""Builds observations from a batch's single frames, for a learner on the CPU."""

import numpy as np

from paceline_base.compiled import compiled


def stack_channels_last(cached: np.ndarray, frames: np.ndarray, stacks: np.ndarray) -> np.ndarray:
    """Two arrays of (C, H, W) frames, and (B, S) indices that count through one and then the
    other, give (B, H, W, S·C) observations."""
    _, channels, height, width = frames.shape
    planes = stacks
    if channels > 1:
        planes = (stacks[:, :, None] * channels + np.arange(channels)).reshape(len(stacks), -1)
    out = np.empty((len(stacks), height * width, planes.shape[1]), np.uint8)
    first, second = (array.reshape(-1, height * width) for array in (cached, frames))
    count = planes.shape[1]
    if count == 4:
        _interleave_four(first, second, planes, out.view("<u4").reshape(len(stacks), -1))
    elif count >= 8:
        words = np.ndarray(out.shape[:2], "<u8", out, strides=out.strides[:2])
        _interleave_eight(first, second, planes, words, out)
    else:
        _interleave(first, second, planes, out)
    return out.reshape(len(stacks), height, width, -1)


@compiled
def _interleave(first: np.ndarray, second: np.ndarray, planes: np.ndarray, out: np.ndarray) -> None:
    for index, position in np.ndindex(planes.shape):
        at, column = planes[index, position], out[index, :, position]
        plane = first[at] if at < len(first) else second[at - len(first)]
        for pixel in range(len(plane)):
            column[pixel] = plane[pixel]


@compiled
def _interleave_eight(
    first: np.ndarray, second: np.ndarray, planes: np.ndarray, words: np.ndarray, out: np.ndarray
) -> None:
    """A pixel's first eight channels go in one store, through `words`, which is a view of `out`."""
    joined = np.empty(out.shape[1], np.uint64)
    for index in range(len(out)):
        sources = [
            first[at] if at < len(first) else second[at - len(first)] for at in planes[index]
        ]
        a, b, c, d, e, f, g, h = (
            sources[0],
            sources[1],
            sources[2],
            sources[3],
            sources[4],
            sources[5],
            sources[6],
            sources[7],
        )
        for pixel in range(len(joined)):
            low = a[pixel] | b[pixel] << 8 | c[pixel] << 16 | d[pixel] << 24
            joined[pixel] = low | e[pixel] << 32 | f[pixel] << 40 | g[pixel] << 48 | h[pixel] << 56
        for pixel in range(len(joined)):
            words[index, pixel] = joined[pixel]
        for position in range(8, len(sources)):
            plane, column = sources[position], out[index, :, position]
            for pixel in range(len(plane)):
                column[pixel] = plane[pixel]


@compiled
def _interleave_four(
    first: np.ndarray, second: np.ndarray, planes: np.ndarray, out: np.ndarray
) -> None:
    """Atari's case, with a constant stride that the compiler can vectorise."""
    for index in range(len(out)):
        sources = [
            first[at] if at < len(first) else second[at - len(first)] for at in planes[index]
        ]
        a, b, c, d, pixels = sources[0], sources[1], sources[2], sources[3], out[index]
        for pixel in range(len(a)):
            low = np.uint32(a[pixel]) | np.uint32(b[pixel]) << np.uint32(8)
            high = np.uint32(c[pixel]) | np.uint32(d[pixel]) << np.uint32(8)
            pixels[pixel] = low | high << np.uint32(16)
