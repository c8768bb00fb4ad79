"""The backward pass of a pooled first layer, whose windows are too small to fill a vector and which needs no dx.

Lanes run over channels. Every window of a pooling tile is multiplied, by a gradient that is zero where it did not win.
"""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cpu.conv_backward import BackwardKernel, Saved, sum_rows
from hdm_kernels.cpu.tiles import full, load, multiply_add, offsets, spaced, spread, store, where_equal
from hdm_kernels.cpu.windows import lattice, locate, pooled_places, run_end, tap_offsets
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

_TAPS = 9  # in a tile
_CHUNK = 512  # outputs that stay in cache while every tile visits them
_WINNER_COST = 10  # of an output in the kernel that lists the winners, in multiply-adds; about half have a gradient


def plan(block: Block, lanes: int) -> BackwardKernel | None:
    """Return None where visiting the winners alone is faster."""
    window = block.window
    cost = prod(block.pool) * -(-window.taps // _TAPS) * (_TAPS + 2) * -(-block.channels // lanes)
    if block.pool == (1, 1) or cost > _WINNER_COST * block.channels:
        return None
    tables = pooled_places(window, block.pool), lattice(window, block.pool, window.stride), tap_offsets(window).ravel()
    return lambda cpu, saved, dz, weights, d_weights, d_bias, dx: _kernel(lanes)(*tables, saved, dz, d_weights, d_bias)


@cache
def _kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def conv_backward_first(
        places: Index, candidates: Index, taps: Index, saved: Saved, dz: NDArray, d_weights: NDArray, d_bias: NDArray
    ) -> None:
        (x, rows, slots, live, winners), channels = saved, d_bias.shape[1]
        pixels, numbers = np.arange(len(places)) * channels, np.arange(len(candidates)).astype(np.float32)
        origins, cells = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64)
        sums, start = np.empty((_TAPS, lanes), np.float32), 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for first in range(start * len(places), end * len(places), _CHUNK):
                count = min(_CHUNK, end * len(places) - first)
                locate(origins[:count], rows, x.shape[1], places, first)
                locate(cells[:count], live, dz.shape[1], pixels, first)
                sum_rows(dz, np.arange(first, first + count) * channels, d_bias[slot], lanes)
                for left in range(0, channels, lanes):
                    for top in range(0, len(taps), _TAPS):
                        some, total = offsets(taps, top, _TAPS), full(0, _TAPS, 1, lanes)
                        for i in range(count):
                            gradient = load(dz, (first + i) * channels, left, lanes)
                            winner = load(winners, cells[i], left, lanes)
                            for candidate in range(len(candidates)):
                                own = where_equal(winner, numbers[candidate], gradient, 0)
                                total = multiply_add(
                                    spread(x, some, origins[i] + candidates[candidate], 1, lanes), own, total
                                )
                        store(sums, spaced(lanes, _TAPS), 0, total)
                        for lane in range(min(lanes, channels - left)):
                            for tap in range(min(_TAPS, len(taps) - top)):
                                d_weights[slot, left + lane, top + tap] += sums[tap, lane]
            start = end

    return conv_backward_first
