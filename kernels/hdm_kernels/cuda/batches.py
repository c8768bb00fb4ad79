"""Loading a batch: choosing samples, scaling them, and moving or warping images."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Index
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import HALF, Floats, Ints, Kernel, Pixels, cuda, divide, inline, unravel
from hdm_kernels.cuda.sampling import neighbours

_CHUNK = 2**22  # values that are converted on the host at a time


def load_batch(gpu: Gpu, data: NDArray, samples: Index, moves: Index, offset: NDArray, scale: NDArray) -> Array:
    return _load_by(gpu, _load, [gpu.table(moves)], data, samples, offset, scale)


def load_warped(
    gpu: Gpu, data: NDArray, samples: Index, warps: NDArray, colours: NDArray, offset: NDArray, scale: NDArray
) -> Array:
    return _load_by(gpu, _warp, [gpu.asarray(warps), gpu.asarray(colours)], data, samples, offset, scale)


def _load_by(
    gpu: Gpu, kernel: Kernel, changes: list[Array], data: NDArray, samples: Index, offset: NDArray, scale: NDArray
) -> Array:
    """Run a kernel on the data that the device holds or, if it holds none, on these samples alone."""
    form = offset.tobytes(), scale.tobytes()
    size = data.size * (1 if data.dtype == np.uint8 else 4)
    sent = gpu.held(data, form, size, lambda: _send(gpu, data, np.arange(len(data)), offset, scale))
    if sent is None:
        sent = _send(gpu, data, samples, offset, scale)
        samples = np.arange(len(samples))
    values, scaling = sent
    batch = gpu.empty(len(samples), prod(data.shape[1:]))
    arrays = gpu.table(samples), *changes, values, scaling, batch
    gpu.each(kernel.on(values.dtype.type), batch.size, *data.shape[1:], *arrays)
    return batch


def _send(gpu: Gpu, data: NDArray, samples: Index, offset: NDArray, scale: NDArray) -> tuple[Array, Array]:
    """Return these samples on the device, and the scaling (3, channels) that they still need.

    Bytes go as they are, and their offset as the sum of two float32. Other data are scaled here, in float64, since a
    column such as a timestamp loses its variation if it is rounded first.
    """
    raw = data.dtype == np.uint8
    values = gpu.empty(len(samples), *data.shape[1:], dtype=np.uint8 if raw else np.float32)
    step = max(1, _CHUNK // prod(data.shape[1:]))
    for start in range(0, len(samples), step):
        chunk = data[samples[start : start + step]]
        gpu.write(values[start : start + step], chunk if raw else (chunk - offset) * scale)
    if not raw:
        offset, scale = np.zeros_like(offset), np.ones_like(scale)
    rounded = offset.astype(np.float32)
    return values, gpu.asarray(np.array([rounded, offset - rounded, scale]))


@inline
def _scaled(data: Pixels, scaling: Floats, channels: int, pixel: int, channel: int) -> Any:
    value = np.float32(data[pixel * channels + channel])
    return (value - scaling[channel] - scaling[channels + channel]) * scaling[2 * channels + channel]


@Kernel
def _load(
    count: int,
    height: int,
    width: int,
    channels: int,
    samples: Ints,
    moves: Ints,
    data: Pixels,
    scaling: Floats,
    batch: Floats,
) -> None:
    # batch (pairs, height, width, channels) from data of such images. Each element looks up where it came from.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, column, channel = unravel(i, width, channels)
        pair, row = divide(line, height)
        top = min(max(row - moves[3 * pair], 0), height - 1)
        left = min(max(column - moves[3 * pair + 1], 0), width - 1)
        if moves[3 * pair + 2]:
            left = width - 1 - left
        batch[i] = _scaled(data, scaling, channels, (samples[pair] * height + top) * width + left, channel)


@Kernel
def _warp(
    count: int,
    height: int,
    width: int,
    channels: int,
    samples: Ints,
    warps: Floats,
    colours: Floats,
    data: Pixels,
    scaling: Floats,
    batch: Floats,
) -> None:
    # As `_load`, with warps (pairs, 2, 3) and colours (pairs, channels, channels + 1).
    middle_row, middle_column = np.float32(height - 1) * HALF, np.float32(width - 1) * HALF
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, column, channel = unravel(i, width, channels)
        pair, row = divide(line, height)
        y, x = np.float32(row) - middle_row, np.float32(column) - middle_column
        warp = 6 * pair
        top, bottom, down = neighbours(warps[warp] * y + warps[warp + 1] * x + warps[warp + 2] + middle_row, height)
        left, right, across = neighbours(
            warps[warp + 3] * y + warps[warp + 4] * x + warps[warp + 5] + middle_column, width
        )
        upper_row, lower_row = (samples[pair] * height + top) * width, (samples[pair] * height + bottom) * width
        mix = (pair * channels + channel) * (channels + 1)
        total = colours[mix + channels]
        for source in range(channels):
            upper = _scaled(data, scaling, channels, upper_row + left, source)
            upper += (_scaled(data, scaling, channels, upper_row + right, source) - upper) * across
            lower = _scaled(data, scaling, channels, lower_row + left, source)
            lower += (_scaled(data, scaling, channels, lower_row + right, source) - lower) * across
            total += colours[mix + source] * (upper + (lower - upper) * down)
        batch[i] = total
