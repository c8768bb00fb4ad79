"""The backward pass of a first layer, whose windows are too small to fill a vector and which needs no dx.

Lanes run over bands. Every window of a pooling tile is multiplied, by a gradient that is zero where it did not win.
That is more arithmetic than visiting the winners alone, but each load is aligned and serves several products.
"""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cpu.bands import Bands, new_planes, to_planes
from hdm_kernels.cpu.conv_backward import BackwardKernel, Saved
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import (
    LANE_NUMBERS,
    add,
    full,
    load,
    multiply_add,
    offsets,
    spaced,
    store,
    sum_runs,
    where_equal,
    where_greater,
)
from hdm_kernels.cpu.windows import locate, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline, kernel

_TILES = (9, 3), (9, 2), (7, 4), (5, 4), (5, 2), (3, 4), (4, 3)  # (taps, channels)
_LOAD_COST, _TRANSPOSE_COST, _WINNER_COST = 1.5, 10, 3  # in multiply-adds; the last is for one vector of a window


def plan(block: Block, lanes: int, registers: int) -> BackwardKernel | None:
    """Return None where another kernel is faster."""
    window, bands = block.window, Bands.of(block, lanes)

    def cost(tile: tuple[int, int]) -> float:
        return -(-window.taps // tile[0]) * -(-block.channels // tile[1]) * max(prod(tile), _LOAD_COST * sum(tile))

    tile = min((tile for tile in _TILES if prod(tile) + min(tile) < registers), key=cost)
    outputs = prod(block.output[1:])
    own = (len(bands.windows) * cost(tile) + _TRANSPOSE_COST * (bands.size + 2 * outputs)) / lanes
    vectors = window.size[0] * -(-window.taps // window.size[0] // lanes)
    if block.output[0] == 1 or window.taps > 2 * lanes or own > outputs * _WINNER_COST * (vectors + 2):
        return None
    compiled = _kernel(*tile, lanes)
    sizes = bands.size, outputs, outputs, len(bands.windows) * tile[1], block.channels * (window.taps + 1)

    def backward(
        cpu: Processor, saved: Saved, dz: NDArray, weights: NDArray, d_weights: NDArray, d_bias: NDArray, dx: NDArray
    ) -> None:
        with arena:
            compiled(bands, saved, dz, tuple(new_planes(size, lanes) for size in sizes), d_weights, d_bias)

    return backward


@inline
def _unpool(
    gradients: NDArray,
    winners: NDArray,
    pixels: Index,
    some: tuple,
    area: int,
    strip: NDArray,
    columns: int,
    lanes: int,
) -> object:
    """Fill strip (area, pixels, columns, lanes) with `some` channels' gradients at each window. Return their sum."""
    total = full(0, 1, columns, lanes)
    for pixel in range(len(pixels)):
        gradient, winner = load(gradients, pixels[pixel], some, lanes), load(winners, pixels[pixel], some, lanes)
        total = add(total, gradient)
        for candidate in range(area):
            own = where_equal(winner, candidate, gradient, 0)
            store(strip, (candidate * len(pixels) + pixel) * columns * lanes, spaced(lanes, columns), own)
    return total


@cache
def _kernel(height: int, columns: int, lanes: int) -> Callable[..., None]:
    """Compile for a tile of `height` taps by `columns` channels."""

    @kernel
    def conv_backward_bands(
        bands: Bands, saved: Saved, dz: NDArray, buffers: tuple[NDArray, ...], d_weights: NDArray, d_bias: NDArray
    ) -> None:
        # `sums` is (taps + 1, channels, lanes), with the bias last. Its lanes are added when a node's pairs are done.
        (starts, size, windows, taps), (x, rows, slots, live, winners) = bands, saved
        planes, gradients, won, strip, sums = buffers
        channels, outputs, own_rows = d_bias.shape[1], dz.shape[1] // len(starts), np.arange(len(dz))
        in_output, pixels = np.arange(len(starts)) * outputs, np.arange(0, outputs, channels) * lanes
        each_channel, in_sums = np.arange(channels) * lanes, np.arange(len(taps)) * (channels * lanes)
        in_bias, sources, start = len(taps) * channels * lanes, np.empty(lanes, np.int64), 0
        won.fill(0)
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            sums.fill(0)
            for first in range(start * len(starts), end * len(starts), lanes):
                count = min(lanes, end * len(starts) - first)
                locate(sources[:count], rows, x.shape[1], starts, first)
                to_planes(x, sources[:count], size, planes, lanes)
                locate(sources[:count], own_rows, dz.shape[1], in_output, first)
                to_planes(dz, sources[:count], outputs, gradients, lanes)
                for output in range(outputs if count < lanes else 0):  # the lanes that are left over repeat a band
                    gradient = load(gradients, output * lanes, 0, lanes)
                    store(
                        gradients, output * lanes, 0, where_greater(count, load(LANE_NUMBERS, 0, 0, lanes), gradient, 0)
                    )
                if len(winners):
                    locate(sources[:count], live, dz.shape[1], in_output, first)
                    to_planes(winners, sources[:count], outputs, won, lanes)
                for left in range(0, channels, columns):
                    some = offsets(each_channel, left, columns)
                    bias = _unpool(gradients, won, pixels, some, len(windows) // len(pixels), strip, columns, lanes)
                    store(sums, in_bias, some, add(load(sums, in_bias, some, lanes), bias))
                    for top in range(0, len(taps), height):
                        in_planes, cells = offsets(taps, top, height), offsets(in_sums, top, height)
                        total = load(sums, cells, some, lanes)
                        for i in range(len(windows)):
                            gradient = load(strip, i * columns * lanes, spaced(lanes, columns), lanes)
                            total = multiply_add(load(planes, in_planes, windows[i], lanes), gradient, total)
                        store(sums, cells, some, total)
            for cell in range((len(taps) + 1) * channels):
                store(sums, cell, 0, sum_runs(load(sums, cell * lanes, 0, lanes), lanes))
            for channel in range(channels):
                d_bias[slot, channel] += sums[len(taps) * channels + channel]
                for tap in range(len(taps)):
                    d_weights[slot, channel, tap] += sums[tap * channels + channel]
            start = end

    return conv_backward_bands
