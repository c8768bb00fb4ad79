"""Bands: how kernels fill their lanes with pixels, whatever the number of channels.

A band is one row of a block's output, with the rows of the image that it is computed from; both are contiguous.
A group of bands, one in each lane, is transposed into planes of shape (values, lanes), where every tap of every window
is one aligned load. Bands are counted across the pairs of a node, so even small images fill the lanes.

The one forward kernel here has two optional stages: the sums of a ternary convolution, and the products of a learned
one. With both it is a local binary convolution, whose wide middle layer then never leaves the first cache.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.prefetching import fetch, fetch_floats, span_of
from hdm_kernels.cpu.tiles import (
    add,
    full,
    load,
    multiply_add,
    offsets,
    spaced,
    spread,
    store,
    subtract,
    transpose,
    where_greater,
)
from hdm_kernels.cpu.windows import Inputs, Launch, Outputs, lattice, locate, progression, run_end, tap_offsets
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline, kernel

SUM_HEIGHT = 8  # windows summed side by side, to hide the latency of an addition
TRANSPOSE_COST = 12  # of one vector, in multiply-adds; fitted to timings on AVX2
_POOL_HEIGHT = 4  # outputs pooled side by side


class Bands(NamedTuple):
    starts: Index  # (output height,) where each band begins in the padded image
    size: int  # how many values of the image it reads
    windows: Index  # (pooling area x output width,) where each of its windows begins in the planes
    taps: Index  # (taps,) where each tap lies in the planes, from the window's beginning

    @classmethod
    def of(cls, block: Block, lanes: int) -> "Bands":
        window, (height, width, _) = block.window, block.output
        steps = window.stride[0] * block.pool[0], window.stride[1] * block.pool[1]
        windows = (lattice(window, block.pool, window.stride)[:, None] + lattice(window, (1, width), steps)).ravel()
        taps = tap_offsets(window).ravel()
        return cls(
            lattice(window, (height, 1), steps), int(windows.max() + taps.max()) + 1, windows * lanes, taps * lanes
        )


class Sums(NamedTuple):
    """The fixed kernel of a ternary convolution."""

    terms: Index  # (slots, channels, terms) offsets in the planes: those to add, then those to subtract
    ends: NDArray  # (slots, channels, 2) where each of the two kinds ends
    floor: np.float32  # of the activation that follows


class Products(NamedTuple):
    """The learned kernel, in its plain layout."""

    weights: NDArray  # (slots, channels, taps)
    bias: NDArray  # (slots, channels)
    tile: tuple[int, int]  # from `product_tile`


_NO_SUMS = Sums(np.empty((0, 0, 0), np.int64), np.empty((0, 0, 0), np.uint64), np.float32(0))
_NO_PRODUCTS = Products(np.empty((0, 0, 0), np.float32), np.empty((0, 0), np.float32), (0, 0))


def product_tile(windows: int, channels: int, registers: int) -> tuple[int, tuple[int, int]]:
    """Return the (windows, channels) of the tile that wastes least, after the number of sums that it then computes."""
    tiles = [(min(8, registers * 3 // 4 // columns), columns) for columns in (3, 4, 2)]
    return min(
        ((-(-windows // rows) * rows * -(-channels // columns) * columns, (rows, columns)) for rows, columns in tiles),
        key=lambda choice: choice[0],
    )


def new_planes(values: int, lanes: int) -> NDArray:
    return arena.empty(((values + lanes) * lanes,), np.float32)


def launch(
    bands: Bands, lanes: int, inputs: Inputs, outputs: Outputs, sums: Sums = _NO_SUMS, products: Products = _NO_PRODUCTS
) -> Launch:
    sizes = bands.size, len(bands.windows) * sums.terms.shape[1], len(bands.windows) * products.bias.shape[1]
    buffers = tuple(new_planes(size, lanes) for size in (*sizes, lanes))
    return _kernel(sums is not _NO_SUMS, *products.tile, lanes), (bands, inputs, outputs, sums, products, buffers)


@inline
def to_planes(x: NDArray, starts: Index, size: int, planes: NDArray, lanes: int) -> None:
    """Transpose `size` values from each of `starts`. The last start fills any lanes that are left."""
    rows = offsets(starts, 0, lanes)
    for i in range(0, size, lanes):
        store(planes, spaced(lanes, lanes), i * lanes, transpose(load(x, rows, i, lanes)))


@inline
def _add_terms(
    planes: NDArray,
    windows: Index,
    terms: Index,
    ends: NDArray,
    floor: np.float32,
    strip: NDArray,
    cells: Index,
    lanes: int,
) -> None:
    """planes -> strip (windows, channels, lanes), by additions and subtractions alone."""
    for top in range(0, len(windows), SUM_HEIGHT):
        corners, places = offsets(windows, top, SUM_HEIGHT), offsets(cells, top, SUM_HEIGHT)
        for channel in range(len(terms)):
            total = full(0, SUM_HEIGHT, 1, lanes)
            for term in range(ends[channel, 0]):
                total = add(total, load(planes, corners, terms[channel, term], lanes))
            for term in range(ends[channel, 0], ends[channel, 1]):
                total = subtract(total, load(planes, corners, terms[channel, term], lanes))
            store(strip, places, channel * lanes, where_greater(floor, total, floor, total))


@inline
def _multiply(
    planes: NDArray,
    windows: Index,
    taps: Index,
    weights: NDArray,
    bias: NDArray,
    strip: NDArray,
    cells: Index,
    tables: Index,
    y: NDArray,
    written: tuple[int, int],
    height: int,
    columns: int,
    lanes: int,
) -> None:
    """planes -> strip (windows, channels, lanes); `tables` has each channel's offset in the bias, weights and strip.

    Meanwhile it fetches the part of `y` that will be `written`, given as its start and its length.
    """
    in_bias, in_weights, in_strip = tables[0], tables[1], tables[2]
    coming, length = written
    share = -(-length // (-(-len(bias) // columns) * -(-len(windows) // height)))
    for left in range(0, len(bias), columns):
        kernels, places = offsets(in_weights, left, columns), offsets(in_strip, left, columns)
        biases = spread(bias, 0, offsets(in_bias, left, columns), 1, lanes)
        for top in range(0, len(windows), height):
            fetch_floats(y, coming, share)
            coming += share
            corners, total = offsets(windows, top, height), add(full(-0.0, height, 1, lanes), biases)
            for tap in range(len(taps)):
                total = multiply_add(
                    load(planes, corners, taps[tap], lanes), spread(weights, tap, kernels, 1, lanes), total
                )
            store(strip, offsets(cells, top, height), places, total)


@inline
def _pool_and_store(
    strip: NDArray,
    area: int,
    outputs: int,
    floor: np.float32,
    squares: NDArray,
    y: NDArray,
    winners: NDArray,
    sinks: Index,
    lanes: int,
) -> None:
    """strip (area, outputs, lanes) -> bands of `y`. The last vector spills into the next band, so it goes first.

    Values and winners pass through two `squares` of (lanes, lanes), since both together would not fit in the registers.
    """
    targets = offsets(sinks, 0, lanes)
    some = spaced(lanes, _POOL_HEIGHT)
    square = spaced(lanes, lanes)
    for output in range((outputs - 1) // lanes * lanes, -1, -lanes):
        for top in range(0, lanes, _POOL_HEIGHT):
            best = load(strip, some, (output + top) * lanes, lanes)
            winner = full(0, _POOL_HEIGHT, 1, lanes)
            for candidate in range(1, area):
                other = load(strip, some, (candidate * outputs + output + top) * lanes, lanes)
                winner = where_greater(other, best, candidate, winner)
                best = where_greater(best, other, best, other)
            store(squares, some, top * lanes, where_greater(floor, best, floor, best))
            store(squares, some, (lanes + top) * lanes, winner)
        store(y, targets, output, transpose(load(squares, square, 0, lanes)))
        if len(winners):
            store(winners, targets, output, transpose(load(squares, square, lanes * lanes, lanes)))


@cache
def _kernel(has_sums: bool, height: int, columns: int, lanes: int) -> Callable[..., None]:
    """Compile for a tile of `height` windows by `columns` channels; a height of 0 leaves out the products."""
    has_products = height > 0

    @kernel
    def conv_across_bands(
        bands: Bands,
        inputs: Inputs,
        results: Outputs,
        fixed: Sums,
        learned: Products,
        buffers: tuple[NDArray, ...],
    ) -> None:
        starts, size, windows, taps = bands
        (x, rows, slots), (y, winners, floor), (planes, sums, products, squares) = inputs, results, buffers
        (terms, ends, sums_floor), (weights, bias, _) = fixed, learned
        hidden, outputs = terms.shape[1], y.shape[1] // len(starts)
        channels = weights.shape[1] if has_products else hidden
        sum_cells = progression(0, hidden * lanes, len(windows))
        cells = progression(0, channels * lanes, len(windows))
        hidden_taps, tables = progression(0, lanes, hidden), np.empty((3, channels), np.int64)
        for i in range(channels):
            tables[0, i], tables[1, i], tables[2, i] = i, i * weights.shape[2], i * lanes
        sources, sinks = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
        start = 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for first in range(start * len(starts), end * len(starts), lanes):
                count = min(lanes, end * len(starts) - first)
                locate(sources[:count], rows, x.shape[1], starts, first)
                for lane in range(lanes):
                    sinks[lane] = (first + min(lane, count - 1)) * outputs
                to_planes(x, sources[:count], size, planes, lanes)
                written = span_of(first, count, len(starts))
                fetch(winners, written)
                if not has_products:
                    fetch(y, written)
                strip, corners, steps = planes, windows, taps
                if has_sums:
                    _add_terms(planes, windows, terms[slot], ends[slot], sums_floor, sums, sum_cells, lanes)
                    strip, corners, steps = sums, sum_cells, hidden_taps
                if has_products:
                    _multiply(
                        strip,
                        corners,
                        steps,
                        weights[slot],
                        bias[slot],
                        products,
                        cells,
                        tables,
                        y,
                        (first * outputs, count * outputs),
                        height,
                        columns,
                        lanes,
                    )
                    strip = products
                area = len(windows) * channels // outputs
                _pool_and_store(strip, area, outputs, floor, squares, y, winners, sinks, lanes)
            start = end

    return conv_across_bands
