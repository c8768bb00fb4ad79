"""Average pooling, and the max-pools that a block cannot absorb."""

from math import prod

import numpy as np

from hdm_kernels.contract import Array, Backward, Index
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.cuda.language import ZERO, Floats, Ints, Kernel, cuda, divide, inline, unravel
from hdm_kernels.cuda.tiling import Slide
from hdm_kernels.geometry import Window


def max_pool(gpu: Gpu, window: Window, x: Array) -> tuple[Array, Backward]:
    slide = Slide.of(window, window.grid, window.image[2])
    y = gpu.empty(len(x), prod(window.grid) * slide.depth)
    winners = gpu.empty(*y.shape, dtype=np.int32)
    gpu.each(_pool, y.size, slide, x, y, winners)

    def backward(dy: Array, live: Index) -> Array:
        dx = gpu.empty(len(live), prod(window.image))
        gpu.each(_pool_backward, dx.size, slide, gpu.table(live), winners, dy, dx)
        return dx

    return y, backward


@Kernel
def _pool(count: int, s: Slide, x: Floats, y: Floats, winners: Ints) -> None:
    # y and winners are (pairs, grid, depth); a winner is a pixel of the image. Neighbouring threads take channels.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, across, channel = unravel(i, s.grid_width, s.depth)
        pair, down = divide(line, s.grid_height)
        top, left = down * s.stride_down - s.top, across * s.stride_across - s.left
        best, winner = ZERO, -1
        for row in range(max(top, 0), min(top + s.window_height, s.height)):
            for column in range(max(left, 0), min(left + s.window_width, s.width)):
                value = x[((pair * s.height + row) * s.width + column) * s.depth + channel]
                if winner < 0 or value > best or value != value:
                    best, winner = value, row * s.width + column
        y[i], winners[i] = best, winner


@Kernel
def _pool_backward(count: int, s: Slide, live: Ints, winners: Ints, dy: Floats, dx: Floats) -> None:
    # dx is (live, image). Windows may overlap, so each pixel gathers from those that it won, and needs no atomics.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, column, channel = unravel(i, s.width, s.depth)
        pair, row = divide(line, s.height)
        top, bottom = covering(row + s.top, s.window_height, s.stride_down, s.grid_height)
        left, right = covering(column + s.left, s.window_width, s.stride_across, s.grid_width)
        size, total = s.grid_height * s.grid_width * s.depth, ZERO
        for down in range(top, bottom):
            for across in range(left, right):
                cell = (down * s.grid_width + across) * s.depth + channel
                if winners[live[pair] * size + cell] == row * s.width + column:
                    total += dy[pair * size + cell]
        dx[i] = total


def average_pool(gpu: Gpu, window: Window, x: Array) -> tuple[Array, Backward]:
    slide = Slide.of(window, window.grid, window.image[2])
    y = gpu.empty(len(x), prod(window.grid) * slide.depth)
    gpu.each(_average, y.size, slide, x, y)

    def backward(dy: Array, live: Index) -> Array:
        dx = gpu.empty(len(live), prod(window.image))
        gpu.each(_average_backward, dx.size, slide, dy, dx)
        return dx

    return y, backward


@Kernel
def _average(count: int, s: Slide, x: Floats, y: Floats) -> None:
    # y is (pairs, grid, depth).
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, across, channel = unravel(i, s.grid_width, s.depth)
        pair, down = divide(line, s.grid_height)
        top, left = down * s.stride_down - s.top, across * s.stride_across - s.left
        total = ZERO
        for row in range(max(top, 0), min(top + s.window_height, s.height)):
            for column in range(max(left, 0), min(left + s.window_width, s.width)):
                total += x[((pair * s.height + row) * s.width + column) * s.depth + channel]
        y[i] = total / np.float32(s.window_height * s.window_width)


@Kernel
def _average_backward(count: int, s: Slide, dy: Floats, dx: Floats) -> None:
    # dx is (live, image). Each pixel gathers from the windows that cover it.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, column, channel = unravel(i, s.width, s.depth)
        pair, row = divide(line, s.height)
        top, bottom = covering(row + s.top, s.window_height, s.stride_down, s.grid_height)
        left, right = covering(column + s.left, s.window_width, s.stride_across, s.grid_width)
        total = ZERO
        for down in range(top, bottom):
            for across in range(left, right):
                total += dy[((pair * s.grid_height + down) * s.grid_width + across) * s.depth + channel]
        dx[i] = total / np.float32(s.window_height * s.window_width)


@inline
def covering(pixel: int, size: int, stride: int, places: int) -> tuple[int, int]:
    """Return the range of the places along a padded line at which a window covers this pixel."""
    return divide(max(0, pixel - size + stride), stride)[0], min(places, divide(pixel, stride)[0] + 1)
