"""A strided convolution from pixels, then 3×3 ones by Winograd's F(4×4, 3×3), each with a ReLU.

Winograd's form (Lavin and Gray, 2016) needs a quarter of the multiplications. Each image goes
through every layer while its maps are in cache. Maps are (height, width, 32), with a margin that
lets tiles overhang. What the margin holds is finite, and its gradient is zero.
"""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import as_strided

from paceline_base.compiled import jit
from paceline_learner.kernels.vectors import CHANNELS, multiply, multiply_add, tile_transform

TILE, SPAN = 4, 6  # Sides of a tile's outputs, and of its inputs.
_INPUT = np.array(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OUTPUT = np.array(
    [[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)
FILTER = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_BIAS_AT = 1  # Column 1 of `_OUTPUT` is all ones, so what is added there reaches every output.
_GROUP_TILES = 24  # Transformed together, so that a filter is used for all while it is in cache.

_to_spectrum = tile_transform(_INPUT)
_from_spectrum = tile_transform(_OUTPUT, relu=True)
_gradient_to_spectrum = tile_transform(_OUTPUT.T)
_gradient_from_spectrum = tile_transform(_INPUT.T, adds=True)
_compiled = partial(jit, error_model="numpy")


@_compiled
def _aligned(count: int) -> np.ndarray:
    """Zeros that begin on a cache line."""
    floats = np.zeros(count + 16, np.float32)
    start = -np.int64(floats.ctypes.data) % 64 // 4
    return floats[start : start + count]


@_compiled
def _maps(side: int) -> np.ndarray:
    return _aligned(side * side * CHANNELS).reshape(side, side, CHANNELS)


@_compiled
def _spectra() -> np.ndarray:
    shape = (_GROUP_TILES, SPAN, SPAN, CHANNELS)
    return _aligned(_GROUP_TILES * SPAN * SPAN * CHANNELS).reshape(shape)


@_compiled
def _patch_rows(pixels: np.ndarray, kernel: int, stride: int, side: int) -> np.ndarray:
    """A view: [y, x] is the run of values in row y that output column x sees."""
    height, _, channels = pixels.shape
    strides = (pixels.strides[0], stride * pixels.strides[1], pixels.strides[2])
    return as_strided(pixels, (height, side, kernel * channels), strides)


@_compiled
def _scale(pixels: np.ndarray, image: np.ndarray, centre: float) -> None:
    flat, source = pixels.reshape(-1), image.reshape(-1)
    for index in range(len(flat)):
        flat[index] = np.float32(source[index]) * np.float32(1 / 255) - np.float32(centre)


@_compiled
def _tile(maps: np.ndarray, number: int, across: int) -> np.ndarray:
    return maps[number // across * TILE :, number % across * TILE :]


@_compiled
def _add_and_rectify(out: np.ndarray, values: np.ndarray) -> None:
    target, source = out.reshape(-1), values.reshape(-1)
    for index in range(len(source)):
        value = target[index] + source[index]
        target[index] = np.float32(0) if value < 0 else value


@_compiled
def _keep_where_positive(out: np.ndarray, gradient: np.ndarray, maps: np.ndarray) -> None:
    target, source, mask = out.reshape(-1), gradient.reshape(-1), maps.reshape(-1)
    for index in range(len(mask)):
        value = source[index]
        target[index] = value if mask[index] > 0 else np.float32(0)


@_compiled
def _copy(out: np.ndarray, values: np.ndarray) -> None:
    """Slice assignment would check for overlap, and go element by element."""
    target, source = out.reshape(-1), values.reshape(-1)
    for index in range(len(target)):
        target[index] = source[index]


@_compiled
def forward(
    images: np.ndarray,  # (N, H, W, C), from 0 to 255.
    centre: float,
    stride: int,
    first: np.ndarray,  # (kernel, kernel·C, 32)
    filters: np.ndarray,  # (layers, 6, 6, 32 in, 32 out)
    biases: np.ndarray,  # (1 + layers, 32)
    hidden: np.ndarray,  # (N or 1, layers, P, P, 32): each later layer's input, with its margin.
    output: np.ndarray,  # (N, S, S, 32)
) -> None:
    layers, pitch, last_side = len(filters), hidden.shape[2], output.shape[1]
    first_side = last_side + 2 * layers
    pixels = np.empty(images.shape[1:], np.float32)
    patches = _patch_rows(pixels, len(first), stride, first_side)
    last = _maps(pitch)
    inputs, outputs = _spectra(), _spectra()
    bias_row = biases[0].repeat(first_side).reshape(CHANNELS, -1).T.copy()
    for image in range(len(images)):
        kept = hidden[image % len(hidden)]
        maps = kept[0]
        _scale(pixels, images[image], centre)
        for y in range(first_side):
            seen = patches[stride * y : stride * y + len(first)].transpose(1, 0, 2)
            multiply(maps[y, :first_side], seen, first)
            _add_and_rectify(maps[y], bias_row)
        for layer in range(layers):
            side = first_side - 2 * layer
            maps, result = kept[layer], kept[layer + 1] if layer + 1 < layers else last
            maps[side:] = 0
            maps[:side, side:] = 0
            across = -((2 - side) // TILE)
            for start in range(0, across**2, _GROUP_TILES):
                count = min(_GROUP_TILES, across**2 - start)
                for tile in range(count):
                    _to_spectrum(inputs[tile], _tile(maps, start + tile, across))
                for i, j in np.ndindex(SPAN, SPAN):
                    multiply(outputs[:count, i, j], inputs[:count, i, j], filters[layer, i, j])
                for tile in range(count):
                    for channel in range(CHANNELS):
                        outputs[tile, _BIAS_AT, _BIAS_AT, channel] += biases[layer + 1, channel]
                    _from_spectrum(_tile(result, start + tile, across), outputs[tile])
        for y in range(last_side):
            _copy(output[image, y], last[y])


@_compiled
def backward(
    images: np.ndarray,
    centre: float,
    stride: int,
    transposed_filters: np.ndarray,  # (layers, 6, 6, 32 out, 32 in)
    hidden: np.ndarray,
    output: np.ndarray,
    output_gradient: np.ndarray,
    first_gradient: np.ndarray,  # These three are added to. They are shaped as in `forward`.
    filter_gradients: np.ndarray,
    bias_gradients: np.ndarray,
) -> None:
    layers, pitch, last_side = len(transposed_filters), hidden.shape[2], output.shape[1]
    first_side = last_side + 2 * layers
    pixels = np.empty(images.shape[1:], np.float32)
    patches = _patch_rows(pixels, len(first_gradient), stride, first_side)
    gradient, passed = _maps(pitch), _maps(pitch)
    inputs, outputs, ones = _spectra(), _spectra(), np.ones((1, _GROUP_TILES + pitch), np.float32)
    for image in range(len(images)):
        gradient.fill(0)
        for y in range(last_side):
            _keep_where_positive(gradient[y], output_gradient[image, y], output[image, y])
        for layer in range(layers - 1, -1, -1):
            maps, across = hidden[image, layer], -((2 + 2 * layer - first_side) // TILE)
            passed.fill(0)
            for start in range(0, across**2, _GROUP_TILES):
                count = min(_GROUP_TILES, across**2 - start)
                for tile in range(count):
                    _to_spectrum(inputs[tile], _tile(maps, start + tile, across))
                    _gradient_to_spectrum(outputs[tile], _tile(gradient, start + tile, across))
                summed = outputs[:count, _BIAS_AT, _BIAS_AT]
                multiply_add(bias_gradients[layer + 1 : layer + 2], ones[:, :count], summed)
                for i, j in np.ndindex(SPAN, SPAN):
                    seen, blamed = inputs[:count, i, j], outputs[:count, i, j]
                    multiply_add(filter_gradients[layer, i, j], seen.T, blamed)
                    multiply(seen, blamed, transposed_filters[layer, i, j])
                for tile in range(count):
                    _gradient_from_spectrum(_tile(passed, start + tile, across), inputs[tile])
            _keep_where_positive(gradient, passed, maps)
        _scale(pixels, images[image], centre)
        for y in range(first_side):
            row = gradient[y, :first_side]
            multiply_add(bias_gradients[:1], ones[:, :first_side], row)
            for tap in range(len(first_gradient)):
                multiply_add(first_gradient[tap], patches[stride * y + tap].T, row)
