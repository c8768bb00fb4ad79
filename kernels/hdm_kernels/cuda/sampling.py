"""Sampling pictures: patches from a canvas."""

import math
from functools import cache
from typing import Any

import numpy as np

from hdm_kernels.contract import CONTRAST_FLOOR, Array, Host, Index
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import HALF, ONE, ZERO, Bytes, Floats, Ints, Kernel, block_sum, cuda, divide, inline

_FLOOR = np.float32(CONTRAST_FLOOR)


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
