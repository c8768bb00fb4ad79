"""Sampling pictures: a canvas from a photo, and patches from a canvas."""

import math
from functools import cache
from typing import Any

import numpy as np

from hdm_kernels.contract import CONTRAST_FLOOR, LUMA, Array, Host, Index
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import (
    HALF,
    ONE,
    ZERO,
    Bytes,
    Floats,
    Ints,
    Kernel,
    Pixels,
    block_sum,
    cuda,
    divide,
    inline,
)

_RED, _GREEN, _BLUE = np.array(LUMA, np.float32)
_FLOOR, _FLAT, _WHITE = np.array([CONTRAST_FLOOR, 1e-5, 255], np.float32)


def crop(gpu: Gpu, photo: Host, corner: complex, step: float, canvas: Host) -> None:
    side, radius = len(canvas), max(1.0, step)
    rows, row_taps, row_ways = _line(len(photo), corner.imag, step, side)
    columns, column_taps, column_ways = _line(photo.shape[1], corner.real, step, side)
    part = gpu.asarray(photo[rows, columns], np.uint8 if photo.dtype == np.uint8 else np.float32)
    taps, ways = gpu.asarray(np.r_[row_taps, column_taps], np.int32), gpu.asarray(np.r_[row_ways, column_ways])
    values, result = gpu.empty(side, side), gpu.empty(side, side, dtype=np.uint8)
    filtering = math.ceil(2 * radius), 1 / radius, taps, ways
    gpu.each(_resample.on(part.dtype.type), values.size, side, *part.shape, *filtering, part, values)
    gpu.launch(_stretch(gpu.threads), (1, 1, 1), values.size, values, result)
    canvas[...] = gpu.to_host(result, np.uint8)


def _line(length: int, start: float, step: float, side: int) -> tuple[slice, Host, Host]:
    """Return the pixels of a line that its samples reach; each one's first pixel among those, and the way to that."""
    radius = max(1.0, step)
    centres = start + step * np.arange(side)
    firsts = np.floor(centres - radius) + 1
    low, high = np.clip([firsts[0], firsts[-1] + math.ceil(2 * radius) - 1], 0, length - 1).astype(int)
    return slice(low, high + 1), np.clip(firsts - low, -(2**30), 2**30), firsts - centres


@inline
def _grey(photo: Pixels, height: int, width: int, channels: int, row: int, column: int) -> Any:
    at = (min(max(row, 0), height - 1) * width + min(max(column, 0), width - 1)) * channels
    if channels < 3:
        return np.float32(photo[at])
    return _RED * np.float32(photo[at]) + _GREEN * np.float32(photo[at + 1]) + _BLUE * np.float32(photo[at + 2])


@Kernel
def _resample(
    count: int,
    side: int,
    height: int,
    width: int,
    channels: int,
    taps: int,
    fall: np.float32,
    firsts: Ints,
    ways: Floats,
    photo: Pixels,
    values: Floats,
) -> None:
    # values (side, side) from photo (height, width, channels); firsts and ways are (2, side), down and then across.
    # A thread sums differences from its first pixel, so that a flat area stays flat to the bit.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        row, column = divide(i, side)
        top, left = firsts[row], firsts[side + column]
        base, total, mass = _grey(photo, height, width, channels, top, left), ZERO, ZERO
        for down in range(taps):
            line, line_mass = ZERO, ZERO
            for across in range(taps):
                weight = max(ZERO, ONE - abs(ways[side + column] + np.float32(across)) * fall)
                line += weight * (_grey(photo, height, width, channels, top + down, left + across) - base)
                line_mass += weight
            weight = max(ZERO, ONE - abs(ways[row] + np.float32(down)) * fall)
            total += weight * line
            mass += weight * line_mass
        values[i] = base + total / mass


@cache
def _stretch(threads: int) -> Kernel:
    def stretch(count: int, values: Floats, canvas: Bytes) -> None:
        # Both are (count,). A canvas is small, so one block finds its range and goes straight on to use it.
        lows = cuda.shared.array(threads, np.float32)
        highs = cuda.shared.array(threads, np.float32)
        thread, low, high = cuda.threadIdx.x, values[0], values[0]
        for i in range(thread, count, threads):
            low, high = min(low, values[i]), max(high, values[i])
        lows[thread], highs[thread] = low, high
        cuda.syncthreads()
        for other in range(threads):
            low, high = min(low, lows[other]), max(high, highs[other])
        factor = _WHITE / (high - low) if high - low > _FLAT * max(high, -low) else ZERO
        for i in range(thread, count, threads):
            canvas[i] = np.int32((values[i] - low) * factor + HALF)

    return Kernel(stretch)


def patches(gpu: Gpu, canvases: Host, rows: Index, centres: Host, axes: Host, size: int) -> Array:
    pictures = gpu.held(canvases, None, canvases.nbytes, lambda: gpu.asarray(canvases, np.uint8))
    if pictures is None:
        needed, rows = np.unique(rows, return_inverse=True)
        pictures = gpu.asarray(canvases[needed], np.uint8)
    count, frames = centres.shape[1], gpu.asarray(np.hstack([axes, centres]).astype(complex, "C").view(float))
    y, sizes = gpu.empty(len(rows), count * size**2), (*canvases.shape[1:], count, size)
    gpu.launch(
        _patches(gpu.threads), (len(rows) * count, 1, 1), *sizes, gpu.asarray(rows, np.int32), frames, pictures, y
    )
    return y


@inline
def _cell(place: Any, length: int) -> tuple[Any, Any]:
    """Return the pixel at or before a place on a line, and the way to the next. Any value lands inside, NaN too."""
    last = np.float32(length - 1)
    inside = last if place > last else place if place > ZERO else ZERO
    pixel = np.int32(inside if inside < last else last - ONE)
    return pixel, inside - np.float32(pixel)


@inline
def _between(canvases: Bytes, at: int, way: Any) -> Any:
    start = np.float32(canvases[at])
    return start + (np.float32(canvases[at + 1]) - start) * way


@cache
def _patches(threads: int) -> Kernel:
    def patches(
        height: int, width: int, count: int, size: int, rows: Ints, frames: Floats, canvases: Bytes, y: Floats
    ) -> None:
        # y is (pairs, count, size, size). A row of frames is a pair's two axes and its centres, each as x and y.
        # A block takes one patch, so its mean and deviation are sums within the block.
        scratch = cuda.shared.array(threads, np.float32)
        pair, patch = divide(cuda.blockIdx.x, count)
        frame, area, middle = 2 * pair * (2 + count), size * size, np.float32(size - 1) * HALF
        first, centre, total, squares = cuda.blockIdx.x * area, frame + 4 + 2 * patch, ZERO, ZERO
        for i in range(cuda.threadIdx.x, area, threads):
            row, column = divide(i, size)
            down, right = np.float32(row) - middle, np.float32(column) - middle
            left, across = _cell(frames[centre] + (right * frames[frame] + down * frames[frame + 2]), width)
            top, below = _cell(frames[centre + 1] + (right * frames[frame + 1] + down * frames[frame + 3]), height)
            corner = (rows[pair] * height + top) * width + left
            upper = _between(canvases, corner, across)
            y[first + i] = value = upper + (_between(canvases, corner + width, across) - upper) * below
            total += value
        mean = block_sum(scratch, total) / np.float32(area)
        for i in range(cuda.threadIdx.x, area, threads):
            squares += (y[first + i] - mean) * (y[first + i] - mean)
        factor = ONE / (np.float32(math.sqrt(block_sum(scratch, squares) / np.float32(area))) + _FLOOR)
        for i in range(cuda.threadIdx.x, area, threads):
            y[first + i] = (y[first + i] - mean) * factor

    return Kernel(patches)
