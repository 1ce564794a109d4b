"""Builds observations from a batch's single frames, for a learner on the CPU."""

import numpy as np

from replay.compiled import compiled


def stack_channels_last(frames: np.ndarray, stacks: np.ndarray) -> np.ndarray:
    """(N, C, H, W) frames and (B, S) indices into them give (B, H, W, S·C) observations."""
    _, channels, height, width = frames.shape
    planes = (stacks[:, :, None] * channels + np.arange(channels)).reshape(len(stacks), -1)
    out = np.empty((len(stacks), height * width, planes.shape[1]), np.uint8)
    interleave = _interleave_four if planes.shape[1] == 4 else _interleave
    interleave(frames.reshape(-1, height * width), planes, out.reshape(len(stacks), -1))
    return out.reshape(len(stacks), height, width, -1)


@compiled
def _interleave(source: np.ndarray, planes: np.ndarray, out: np.ndarray) -> None:
    count = planes.shape[1]
    for index in range(len(out)):
        for position in range(count):
            plane, column = source[planes[index, position]], out[index, position::count]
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
