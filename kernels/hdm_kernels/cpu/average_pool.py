"""Average pooling: over the whole image, or under a sliding window as a depthwise convolution with equal weights."""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Backward, Index
from hdm_kernels.cpu.channels import fold_line, line_length, new_line, repeat_pixel, sum_lines
from hdm_kernels.cpu.depthwise import convolve
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import load, multiply, store
from hdm_kernels.cpu.windows import Inputs
from hdm_kernels.geometry import Window
from hdm_kernels.jit import kernel


def average_pool(cpu: Processor, window: Window, x: Array) -> tuple[Array, Backward]:
    if window.size == window.image[:2] and window.padding == (0, 0):
        return _global_pool(cpu, window.image, x)
    area, channels = prod(window.size), window.image[2]
    weights, bias = np.full((1, area, channels), 1 / area, np.float32), np.zeros((1, channels), np.float32)

    def apply(values: Array, backward: bool) -> Array:
        inputs = Inputs(values, np.arange(len(values)), np.zeros(len(values), np.int64))
        return convolve(cpu, window, inputs, weights, bias, backward=backward)

    return apply(x, False), lambda dy, live: apply(dy, True)


def _global_pool(cpu: Processor, image: tuple[int, int, int], x: Array) -> tuple[Array, Backward]:
    length, y = line_length(image, cpu.lanes), cpu.empty(len(x), image[2])
    _global_forward_kernel(cpu.lanes)(x, length, y)

    def backward(dy: Array, live: Index) -> Array:
        dx = cpu.empty(len(live), x.shape[1])
        _global_backward_kernel(cpu.lanes)(dy, length, dx)
        return dx

    return y, backward


@cache
def _global_forward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def global_average_forward(x: NDArray, length: int, y: NDArray) -> None:
        channels, sums = y.shape[1], new_line(length)
        share = np.float32(channels / x.shape[1])
        for row in range(len(x)):
            sum_lines(x, row, length, sums, lanes)
            fold_line(sums, length, channels, lanes)
            for left in range(0, channels, lanes):
                store(y, row * channels, left, multiply(share, load(sums, 0, left, lanes)))

    return global_average_forward


@cache
def _global_backward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def global_average_backward(dy: NDArray, length: int, dx: NDArray) -> None:
        # Lines are stored in order, so each overwrites what the last one spilled.
        channels, line = dy.shape[1], new_line(length)
        share = np.float32(channels / dx.shape[1])
        for row in range(len(dy)):
            for channel in range(channels):
                line[channel] = share * dy[row, channel]
            repeat_pixel(line, length, channels, lanes)
            for start in range(row * dx.shape[1], (row + 1) * dx.shape[1], length):
                for i in range(0, length, lanes):
                    store(dx, start, i, load(line, 0, i, lanes))

    return global_average_backward
