"""Patches from a canvas: bilinear samples on a turned grid, with their contrast normalised."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import CONTRAST_FLOOR, Array, Index
from hdm_kernels.cpu.bilinear import between, cell
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import (
    add,
    full,
    gather_bytes,
    load,
    multiply,
    multiply_add,
    store,
    subtract,
)
from hdm_kernels.jit import inline, kernel


def patches(cpu: Processor, canvases: NDArray, rows: Index, centres: NDArray, axes: NDArray, size: int) -> Array:
    y = cpu.empty(len(rows), centres.shape[1] * size**2)
    _kernel(cpu.lanes)(canvases, rows, np.ascontiguousarray(centres), axes, _grid(size, cpu.lanes), size**2, y)
    return y


@cache
def _grid(size: int, lanes: int) -> NDArray:
    """Return each pixel's steps down and right from the centre, and a 1; then zeros, up to a whole vector."""
    steps = np.indices((size, size)).reshape(2, -1) - (size - 1) / 2
    return np.pad(np.vstack([steps, np.ones(size**2)]), [(0, 0), (0, -(size**2) % lanes)]).astype(np.float32)


@inline
def _sum_lanes(tile: Any, scratch: NDArray) -> np.float32:
    store(scratch, 0, 0, tile)
    total = np.float32(0)
    for lane in range(len(scratch)):
        total += scratch[lane]
    return total


@cache
def _kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def sample_patches(
        canvases: NDArray, rows: Index, centres: NDArray, axes: NDArray, grid: NDArray, area: int, y: NDArray
    ) -> None:
        # Lanes run over a patch's pixels. The last vector spills into the next patch, which is written after it.
        _, height, width = canvases.shape
        length = grid.shape[1]
        steps, scratch = np.empty((2, length), np.float32), np.empty(lanes, np.float32)
        for pair in range(len(rows)):
            right, down, start = np.complex64(axes[pair, 0]), np.complex64(axes[pair, 1]), rows[pair] * height * width
            for i in range(length):
                steps[0, i] = grid[1, i] * right.real + grid[0, i] * down.real
                steps[1, i] = grid[1, i] * right.imag + grid[0, i] * down.imag
            for patch in range(centres.shape[1]):
                centre, out = np.complex64(centres[pair, patch]), (pair * centres.shape[1] + patch) * area
                total = squares = full(0, 1, 1, lanes)
                for i in range(0, length, lanes):
                    left, across = cell(add(load(steps, 0, i, lanes), centre.real), width)
                    top, below = cell(add(load(steps, length, i, lanes), centre.imag), height)
                    corner = multiply_add(top, width, left)
                    a, b = gather_bytes(canvases, start, corner)
                    c, d = gather_bytes(canvases, start + width, corner)
                    value = between(between(a, b, across), between(c, d, across), below)
                    total = multiply_add(value, load(grid, 2 * length, i, lanes), total)
                    store(y, out, i, value)
                mean = _sum_lanes(total, scratch) / np.float32(area)
                for i in range(0, length, lanes):
                    value = multiply(subtract(load(y, out, i, lanes), mean), load(grid, 2 * length, i, lanes))
                    squares = multiply_add(value, value, squares)
                factor = 1 / (np.sqrt(_sum_lanes(squares, scratch) / np.float32(area)) + CONTRAST_FLOOR)
                for i in range(0, length, lanes):
                    store(y, out, i, multiply(subtract(load(y, out, i, lanes), mean), factor))

    return sample_patches
