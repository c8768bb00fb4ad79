"""A block's backward pass, from the gradient `dz` at its pooled outputs.

Lanes run along the rows of a window, which are adjacent in the image, in the weights and in both their gradients.
There are two kernels. Under a pool most outputs have no gradient, so one visits only those that have. Without a pool
the two gradients are matrix products, and the other computes them as such.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hdm_kernels.contract import Host, Index
from hdm_kernels.cpu.tiles import (
    accumulate,
    add,
    full,
    load,
    multiply,
    multiply_add,
    offsets,
    spaced,
    spread,
    where_greater,
)
from hdm_kernels.cpu.windows import lattice, locate, pooled_places, run_end, tap_offsets
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline, kernel

Backprop: TypeAlias = Callable[[Host, Index, Index, Index, Host, Host, Host, Host, Host, Host], None]
"""Takes (x, rows, slots, live, dz, winners, weights, d_weights, d_bias, dx), and adds to the last three.

`rows`, `slots` and `dz` are those of the live pairs, and `live` finds them in `winners`. An empty `dx` is not wanted.
"""

_CHUNK = 384  # outputs whose windows stay in cache while every channel visits them
_STRIDE = 5  # neighbouring windows overlap, and a load stalls behind such a store; so dx takes every fifth in turn
_LANE_NUMBERS = np.arange(16, dtype=np.float32)


class _Tables(NamedTuple):
    places: Index  # (pooled pixels,)
    candidates: Index  # (pooling area,) the offset of each window in a pooling tile
    in_image: Index  # (vectors,) where each vector of the window starts in the image,
    in_weights: Index  # and in a channel's weights
    inside: Host  # (vectors, lanes) 1 in the lanes that lie in the window, and 0 in those that overhang it


def plan_backward(block: Block, lanes: int, registers: int) -> Backprop:
    window = block.window
    row_offsets = tap_offsets(window)
    height, row_taps = row_offsets.shape
    starts = np.arange(0, row_taps, lanes)
    vectors = height * len(starts)
    if block.pool == (1, 1) and block.channels > 3:
        columns = 2
        compiled = _product_kernel(min(8, registers * 3 // 4 // columns), columns, lanes)
    else:
        columns = min((3, 5, 6, 8), key=lambda size: -(-vectors // size) * (size + 2))  # a pass costs two vectors more
        compiled = _winners_kernel(columns, lanes)
    inside = np.tile(starts[:, None] + np.arange(lanes) < row_taps, (height, 1))
    tables = _Tables(
        places=pooled_places(window, block.pool),
        candidates=lattice(window, block.pool, window.stride),
        in_image=row_offsets[:, starts].ravel(),
        in_weights=(np.arange(height)[:, None] * row_taps + starts).ravel(),
        inside=np.pad(inside, [(0, -vectors % columns), (0, 0)]).astype(np.float32),
    )
    return lambda *arrays: compiled(*arrays, *tables)


@cache
def _winners_kernel(columns: int, lanes: int) -> Callable[..., None]:
    @kernel
    def conv_backward_winners(  # fmt: skip
        x: Host, rows: Index, slots: Index, live: Index, dz: Host, winners: Host,
        weights: Host, d_weights: Host, d_bias: Host, dx: Host,
        places: Index, candidates: Index, in_image: Index, in_weights: Index, inside: Host,
    ) -> None:  # fmt: skip
        # For one channel at a time, list the windows that won and have a gradient. Then `columns` vectors of that
        # channel's weight gradient, or of its weights, stay in registers for the whole list.
        _, channels, taps = weights.shape
        flat_dz, flat_winners, own_rows = dz.reshape(-1), winners.reshape(-1), np.arange(len(rows))
        origins, targets, saved = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64)
        listed, gradients = np.empty(_CHUNK, np.uint32), np.empty(_CHUNK, np.float32)
        sources, sinks, pixels = (
            np.empty(_CHUNK, np.int64),
            np.empty(_CHUNK, np.int64),
            np.arange(len(places)) * channels,
        )
        start = 0
        while start < len(slots):
            end = run_end(slots, start)
            for first in range(start * len(places), end * len(places), _CHUNK):
                count = min(_CHUNK, end * len(places) - first)
                locate(origins[:count], rows, x.shape[1], places, first)
                locate(targets[:count], own_rows, x.shape[1], places, first)
                locate(saved[:count], live, dz.shape[1], pixels, first)
                for channel in range(channels):
                    found, cell = np.uint64(0), np.uint64(first * channels + channel)
                    for i in range(count):
                        listed[found], gradients[found] = i, flat_dz[cell]
                        found += np.uint64(flat_dz[cell] != 0)
                        cell += np.uint64(channels)
                    own = (slots[start] * channels + channel) * taps
                    for left in range(0, len(in_image) if found else 0, columns):
                        image_columns, weight_columns = (
                            offsets(in_image, left, columns),
                            offsets(in_weights, left, columns),
                        )
                        mask = load(inside, left * lanes, spaced(lanes, columns), lanes)
                        total = full(0, 1, columns, lanes)
                        if left == 0:
                            bias = np.float32(0)
                            for entry in range(found):
                                at = listed[entry]
                                shift = candidates[flat_winners[np.uint64(saved[at] + channel)]] if len(winners) else 0
                                source = origins[at] + shift
                                sources[entry], sinks[entry] = source, targets[at] + shift
                                bias += gradients[entry]
                                total = multiply_add(gradients[entry], load(x, source, image_columns, lanes), total)
                            d_bias[slots[start], channel] += bias
                        else:
                            for entry in range(found):
                                total = multiply_add(
                                    gradients[entry], load(x, sources[entry], image_columns, lanes), total
                                )
                        accumulate(d_weights, own, weight_columns, where_greater(mask, 0, total, 0), 1)
                        if len(dx):
                            row = where_greater(mask, 0, load(weights, own, weight_columns, lanes), 0)
                            for phase in range(_STRIDE):
                                for later in range(phase, np.int64(found), _STRIDE):
                                    listing = np.uint64(later)
                                    accumulate(dx, sinks[listing], image_columns, multiply(gradients[listing], row), 1)
            start = end

    return conv_backward_winners


@inline
def _product(
    a: Host, a_rows: Any, a_steps: Index, b: Host, b_steps: Index, b_columns: Any, total: Any, lanes: int
) -> Any:
    """Add to `total[i, j]` the sum over k of `a[a_rows[i] + a_steps[k]] * b[b_steps[k] + b_columns[j]]`."""
    for k in range(len(a_steps)):
        total = multiply_add(spread(a, a_rows, a_steps[k], 1, lanes), load(b, b_steps[k], b_columns, lanes), total)
    return total


@cache
def _product_kernel(height: int, columns: int, lanes: int) -> Callable[..., None]:
    @kernel
    def conv_backward_products(  # fmt: skip
        x: Host, rows: Index, slots: Index, live: Index, dz: Host, winners: Host,
        weights: Host, d_weights: Host, d_bias: Host, dx: Host,
        places: Index, candidates: Index, in_image: Index, in_weights: Index, inside: Host,
    ) -> None:  # fmt: skip
        # d_weights (channels, taps) += dz' (channels, outputs) @ windows (outputs, taps)
        # d_windows (outputs, taps) += dz (outputs, channels) @ weights (channels, taps)
        # The columns are the outer loop, so their strip of the right-hand matrix stays in the first cache.
        _, channels, taps = weights.shape
        own_rows, each_channel = np.arange(len(rows)), np.arange(channels)
        origins, targets, cells = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64)
        own, zero = np.empty(channels, np.int64), full(0, height, columns, lanes)
        start = 0
        while start < len(slots):
            end = run_end(slots, start)
            for channel in range(channels):
                own[channel] = (slots[start] * channels + channel) * taps
            for first in range(start * len(places), end * len(places), _CHUNK):
                count = min(_CHUNK, end * len(places) - first)
                sources, sinks, outputs = origins[:count], targets[:count], cells[:count]
                locate(sources, rows, x.shape[1], places, first)
                locate(sinks, own_rows, x.shape[1], places, first)
                for i in range(count):
                    outputs[i] = (first + i) * channels
                for left in range(0, channels, lanes):
                    bias = full(0, 1, 1, lanes)
                    for i in range(count):
                        bias = add(bias, load(dz, outputs[i], left, lanes))
                    bias = where_greater(channels - left, load(_LANE_NUMBERS, 0, 0, lanes), bias, 0)
                    accumulate(d_bias, slots[start] * channels, left, bias, 1)
                for left in range(0, len(in_image), columns):
                    image_columns, weight_columns = offsets(in_image, left, columns), offsets(in_weights, left, columns)
                    mask = load(inside, left * lanes, spaced(lanes, columns), lanes)
                    for top in range(0, channels, height):
                        total = _product(
                            dz, offsets(each_channel, top, height), outputs, x, sources, image_columns, zero, lanes
                        )
                        total = where_greater(mask, 0, total, 0)
                        accumulate(d_weights, offsets(own, top, height), weight_columns, total, channels - top)
                    for top in range(0, count if len(dx) else 0, height):
                        total = _product(
                            dz, offsets(outputs, top, height), each_channel, weights, own, weight_columns, zero, lanes
                        )
                        total = where_greater(mask, 0, total, 0)
                        accumulate(dx, offsets(sinks, top, height), image_columns, total, count - top)
            start = end

    return conv_backward_products
