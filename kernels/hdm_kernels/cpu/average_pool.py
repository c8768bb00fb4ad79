"""Average pooling: under a sliding window, with lanes over channels, or over the whole image."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Backward, Index
from hdm_kernels.cpu.channels import fold_line, line_length, new_line, repeat_pixel, sum_lines
from hdm_kernels.cpu.pool import window_tables
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import LANE_NUMBERS, accumulate, add, full, load, multiply, offsets, store, where_greater
from hdm_kernels.cpu.windows import crop, pad
from hdm_kernels.geometry import Window
from hdm_kernels.jit import kernel

_HEIGHT = 8  # windows summed side by side, to hide the latency of an addition


def average_pool(cpu: Processor, window: Window, x: Array) -> tuple[Array, Backward]:
    if window.size == window.image[:2] and window.padding == (0, 0):
        return _global_pool(cpu, window.image, x)
    places, taps = window_tables(window)
    x = pad(cpu, window, x)
    y = cpu.empty(len(x), len(places) * window.image[2])
    _forward_kernel(cpu.lanes)(x, places, taps, y)

    def backward(dy: Array, live: Index) -> Array:
        dx = cpu.empty(len(live), x.shape[1])
        _backward_kernel(cpu.lanes)(dy, places, taps, dx)
        return crop(cpu, window, dx)

    return y, backward


def _global_pool(cpu: Processor, image: tuple[int, int, int], x: Array) -> tuple[Array, Backward]:
    length, y = line_length(image, cpu.lanes), cpu.empty(len(x), image[2])
    _global_forward_kernel(cpu.lanes)(x, length, y)

    def backward(dy: Array, live: Index) -> Array:
        dx = cpu.empty(len(live), x.shape[1])
        _global_backward_kernel(cpu.lanes)(dy, length, dx)
        return dx

    return y, backward


@cache
def _forward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def average_forward(x: NDArray, places: Index, taps: Index, y: NDArray) -> None:
        # A pixel's last vector spills into the next pixel, so the vectors go last to first.
        channels, share = y.shape[1] // len(places), np.float32(1 / len(taps))
        cells = np.arange(len(places)) * channels
        for row in range(len(x)):
            for top in range(0, len(places), _HEIGHT):
                corners, targets = offsets(places, top, _HEIGHT), offsets(cells, top, _HEIGHT)
                for channel in range((channels - 1) // lanes * lanes, -1, -lanes):
                    total = full(0, _HEIGHT, 1, lanes)
                    for tap in range(len(taps)):
                        total = add(total, load(x, corners, row * x.shape[1] + taps[tap] + channel, lanes))
                    store(y, targets, row * y.shape[1] + channel, multiply(total, share))

    return average_forward


@cache
def _backward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def average_backward(dy: NDArray, places: Index, taps: Index, dx: NDArray) -> None:
        channels, share = dy.shape[1] // len(places), np.float32(1 / len(taps))
        cells = np.arange(len(places)) * channels
        for row in range(len(dy)):
            dx[row].fill(0)
            for top in range(0, len(places), _HEIGHT):
                corners, sources = offsets(places, top, _HEIGHT), offsets(cells, top, _HEIGHT)
                for channel in range(0, channels, lanes):
                    shares = multiply(load(dy, sources, row * dy.shape[1] + channel, lanes), share)
                    shares = where_greater(channels - channel, load(LANE_NUMBERS, 0, 0, lanes), shares, 0)
                    for tap in range(len(taps)):
                        accumulate(dx, corners, row * dx.shape[1] + taps[tap] + channel, shares, len(places) - top)

    return average_backward


@cache
def _global_forward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def global_average_forward(x: NDArray, length: int, y: NDArray) -> None:
        channels, sums = y.shape[1], new_line(length)
        share = np.float32(channels / x.shape[1])
        for row in range(len(x)):
            sum_lines(x, row, length, sums, lanes)
            fold_line(sums, length, channels)
            for channel in range(channels):
                y[row, channel] = share * sums[channel]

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
            repeat_pixel(line, length, channels)
            for start in range(row * dx.shape[1], (row + 1) * dx.shape[1], length):
                for i in range(0, length, lanes):
                    store(dx, start, i, load(line, 0, i, lanes))

    return global_average_backward
