"""Builds observations from a batch's single frames, for a learner on the CPU."""

import numpy as np

from replay.compiled import compiled


def stack_channels_last(frames: np.ndarray, stacks: np.ndarray) -> np.ndarray:
    """(N, C, H, W) frames and (B, S) indices into them give (B, H, W, S·C) observations."""
    _, channels, height, width = frames.shape
    planes = (stacks[:, :, None] * channels + np.arange(channels)).reshape(len(stacks), -1)
    out = np.empty((len(stacks), height * width, planes.shape[1]), np.uint8)
    source, count = frames.reshape(-1, height * width), planes.shape[1]
    if count == 4:
        _interleave_four(source, planes, out.reshape(len(stacks), -1))
    elif count >= 8:
        words = np.ndarray(out.shape[:2], "<u8", out, strides=out.strides[:2])
        _interleave_eight(source, planes, words, out)
    else:
        _interleave(source, planes, out)
    return out.reshape(len(stacks), height, width, -1)


@compiled
def _interleave(source: np.ndarray, planes: np.ndarray, out: np.ndarray) -> None:
    for index, position in np.ndindex(planes.shape):
        plane, column = source[planes[index, position]], out[index, :, position]
        for pixel in range(len(plane)):
            column[pixel] = plane[pixel]


@compiled
def _interleave_eight(
    source: np.ndarray, planes: np.ndarray, words: np.ndarray, out: np.ndarray
) -> None:
    """A pixel's first eight channels go in one store, through `words`, which is a view of `out`."""
    joined = np.empty(source.shape[1], np.uint64)
    for index, own in enumerate(planes):
        a, b, c, d = source[own[0]], source[own[1]], source[own[2]], source[own[3]]
        e, f, g, h = source[own[4]], source[own[5]], source[own[6]], source[own[7]]
        for pixel in range(len(joined)):
            low = a[pixel] | b[pixel] << 8 | c[pixel] << 16 | d[pixel] << 24
            joined[pixel] = low | e[pixel] << 32 | f[pixel] << 40 | g[pixel] << 48 | h[pixel] << 56
        for pixel in range(len(joined)):
            words[index, pixel] = joined[pixel]
        for position in range(8, len(own)):
            plane, column = source[own[position]], out[index, :, position]
            for pixel in range(len(plane)):
                column[pixel] = plane[pixel]


@compiled
def _interleave_four(source: np.ndarray, planes: np.ndarray, out: np.ndarray) -> None:
    """Atari's case, with a constant stride that the compiler can vectorise."""
    for index in range(len(out)):
        own, pixels = planes[index], out[index]
        a, b, c, d = source[own[0]], source[own[1]], source[own[2]], source[own[3]]
        for pixel in range(len(a)):
            pixels[4 * pixel] = a[pixel]
            pixels[4 * pixel + 1] = b[pixel]
            pixels[4 * pixel + 2] = c[pixel]
            pixels[4 * pixel + 3] = d[pixel]
