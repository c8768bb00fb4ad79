"""Sampling pictures: patches from a canvas."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import CONTRAST_FLOOR, Array, Index
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import HALF, ONE, ZERO, Bytes, Floats, Ints, Kernel, block_sum, cuda, divide, inline

_FLOOR = np.float32(CONTRAST_FLOOR)


def patches(gpu: Gpu, canvases: NDArray, rows: Index, centres: NDArray, axes: NDArray, size: int) -> Array:
    pictures = gpu.held(canvases, None, canvases.nbytes, lambda: gpu.asarray(canvases, np.uint8))
    if pictures is None:
        needed, rows = np.unique(rows, return_inverse=True)
        pictures = gpu.asarray(canvases[needed], np.uint8)
    count, frames = centres.shape[1], gpu.asarray(np.hstack([axes, centres]).astype(complex, "C").view(float))
    y, sizes = gpu.empty(len(rows), count * size**2), (*canvases.shape[1:], count, size)
    gpu.launch(_patches(gpu.threads), (len(rows) * count, 1, 1), *sizes, gpu.table(rows), frames, pictures, y)
    return y


@inline
def neighbours(place: Any, length: int) -> tuple[Any, Any, Any]:
    """Return the pixels on either side of a place on a line, and the way from the first. Any value lands inside."""
    last = np.float32(length - 1)
    inside = last if place > last else place if place > ZERO else ZERO
    pixel: Any = min(np.int32(inside), length - 1)
    return pixel, min(pixel + 1, length - 1), inside - np.float32(pixel)


@inline
def _between(canvases: Bytes, left: int, right: int, way: Any) -> Any:
    start = np.float32(canvases[left])
    return start + (np.float32(canvases[right]) - start) * way


@cache
def _patches(threads: int) -> Kernel:
    def patches(
        height: int, width: int, count: int, size: int, rows: Ints, frames: Floats, canvases: Bytes, y: Floats
    ) -> None:
        # y is (pairs, count, size, size). A row of frames is a pair's two axes and its centres, each as x and y.
        # A block takes one patch, so its mean and deviation are sums within the block.
        scratch = cuda.shared.array(threads, np.float32)
        pair, patch = divide(cuda.blockIdx.x, count)
        frame = 2 * pair * (2 + count)
        area = size * size
        middle = np.float32(size - 1) * HALF
        first = cuda.blockIdx.x * area
        centre = frame + 4 + 2 * patch
        total = squares = ZERO
        for i in range(cuda.threadIdx.x, area, threads):
            row, column = divide(i, size)
            below, beside = np.float32(row) - middle, np.float32(column) - middle
            x_place = frames[centre] + (beside * frames[frame] + below * frames[frame + 2])
            y_place = frames[centre + 1] + (beside * frames[frame + 1] + below * frames[frame + 3])
            left, right, across = neighbours(x_place, width)
            top, bottom, down = neighbours(y_place, height)
            upper_row, lower_row = (rows[pair] * height + top) * width, (rows[pair] * height + bottom) * width
            upper = _between(canvases, upper_row + left, upper_row + right, across)
            lower = _between(canvases, lower_row + left, lower_row + right, across)
            y[first + i] = value = upper + (lower - upper) * down
            total += value
        mean = block_sum(scratch, total) / np.float32(area)
        for i in range(cuda.threadIdx.x, area, threads):
            squares += (y[first + i] - mean) * (y[first + i] - mean)
        factor = ONE / (np.float32(math.sqrt(block_sum(scratch, squares) / np.float32(area))) + _FLOOR)
        for i in range(cuda.threadIdx.x, area, threads):
            y[first + i] = (y[first + i] - mean) * factor

    return Kernel(patches)
