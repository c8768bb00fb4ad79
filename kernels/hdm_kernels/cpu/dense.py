"""Wide dense layers. The weights are read where they lie, so a step of the optimiser leaves nothing to pack.

Threads share the columns of a result. No sum is split between them, so their number changes nothing.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Index
from hdm_kernels.cpu.conv_backward import Saved, sum_rows
from hdm_kernels.cpu.memory import LINE_FLOATS, arena
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import (
    LANE_NUMBERS,
    accumulate,
    add,
    full,
    load,
    multiply_add,
    offsets,
    prefetch,
    spaced,
    spaced_from,
    spread,
    store,
    sum_lanes,
    where_greater,
)
from hdm_kernels.cpu.windows import Inputs, Launch, Outputs, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline, kernel

_GROUP = 4  # channels in a tile of the forward pass
_STRETCH = 512  # taps of a group that stay in the first cache
_INPUTS = 60_000  # floats of input that stay in the second
_DEPTH, _PACKED = 256, 2**16  # the rows and floats of a product's right-hand matrix that are packed at a time


def is_wide(block: Block) -> bool:
    return block.window.padded[:2] == (1, 1) and block.window.taps >= 256 and block.channels >= 16


class AcrossTaps:
    """The forward pass as dot products. A pair gets the same sums, to the bit, alone and in a batch."""

    panel_shape = (0,)

    def __init__(self, lanes: int, registers: int) -> None:
        self.lanes, self.height = lanes, registers * 3 // 4 // _GROUP

    def pack(self, weights: Array, bias: Array, panels: Array) -> None:
        pass

    def launch(self, inputs: Inputs, outputs: Outputs, weights: Array, bias: Array, panels: Array) -> Launch:
        height = self.height if len(inputs.rows) > 1 else 1
        return _forward_kernel(height, self.lanes), (inputs, outputs, weights, bias, 0, bias.shape[1])


def forward(cpu: Processor, launch: Launch) -> None:
    """Run a launch of `AcrossTaps` on all threads."""
    compiled, (inputs, outputs, weights, bias, _, channels) = launch
    cpu.divide(
        lambda first, last: compiled(inputs, outputs, weights, bias, first, last),
        channels,
        len(inputs.rows) * weights.shape[2],
    )


@cache
def _forward_kernel(height: int, lanes: int) -> Callable[..., None]:
    @kernel
    def dense_forward(inputs: Inputs, outputs: Outputs, weights: NDArray, bias: NDArray, first: int, last: int) -> None:
        # Inputs are copied to `inside` in the order that the tiles read them, so that they come as one stream.
        # A row's last vector moves back to end with the row, and the lanes that it repeats are zeroed.
        # The next group's weights are fetched bit by bit meanwhile, or a small batch would mostly wait for memory.
        (x, rows, slots), (y, _, floor), (_, channels, taps) = inputs, outputs, weights.shape
        whole, most = taps // lanes * lanes, max(4, _INPUTS // taps // height) * height
        room = np.empty((min(most, len(rows)) + height) * (whole + lanes) + 2 * LINE_FLOATS, np.float32)
        inside, kernels = room[-np.int64(room.ctypes.data // 4) % LINE_FLOATS :], np.arange(last) * taps
        partial, sums = np.empty(most * _GROUP * lanes, np.float32), np.empty((height, _GROUP), np.float32)
        tile_rows, vectors, start = spaced(lanes, height), spaced(lanes, _GROUP), 0
        while start < len(slots):
            slot, count = slots[start], min(most, run_end(slots, start) - start)
            own, pace = weights[slot], -(-_GROUP * lanes // -(-count // height))
            origins, at = rows[start : start + count] * taps, 0
            for left in range(0, whole, _STRETCH):
                for top in range(0, count, height):
                    corners = offsets(origins, top, height)
                    for tap in range(left, min(whole, left + _STRETCH), lanes):
                        store(inside, tile_rows, at, load(x, corners, tap, lanes))
                        at += height * lanes
                    if left + _STRETCH >= whole and whole < taps:
                        tail = load(x, corners, taps - lanes, lanes)
                        tail = where_greater(whole + lanes - taps, load(LANE_NUMBERS, 0, 0, lanes), 0, tail)
                        store(inside, tile_rows, at, tail)
                        at += height * lanes
            for channel in range(first, last, _GROUP):
                group, ahead, at = offsets(kernels, channel, _GROUP), (channel + _GROUP) * taps, 0
                for left in range(0, whole, _STRETCH):
                    for top in range(0, count, height):
                        saved = spaced_from(top * _GROUP * lanes, _GROUP * lanes, height, height)
                        total = load(partial, saved, vectors, lanes) if left else full(0, height, _GROUP, lanes)
                        for tap in range(left, min(whole, left + _STRETCH), lanes):
                            values = load(inside, tile_rows, at, lanes)
                            total = multiply_add(values, load(own, tap, group, lanes), total)
                            prefetch(own, ahead, 0)
                            ahead, at = ahead + pace, at + height * lanes
                        if left + _STRETCH < whole:
                            store(partial, saved, vectors, total)
                            continue
                        if whole < taps:
                            tail = load(inside, tile_rows, at, lanes)
                            total = multiply_add(tail, load(own, taps - lanes, group, lanes), total)
                            at += height * lanes
                        total = add(sum_lanes(total), load(bias, slot * channels + channel, 0, _GROUP))
                        store(sums, spaced(_GROUP, height), 0, where_greater(floor, total, floor, total))
                        for row in range(min(height, count - top)):
                            for i in range(min(_GROUP, last - channel)):
                                y[start + top + row, channel + i] = sums[row, i]
            start += count

    return dense_forward


def backward(
    cpu: Processor, saved: Saved, dz: NDArray, weights: NDArray, d_weights: NDArray, d_bias: NDArray, dx: NDArray
) -> None:
    """A `BackwardKernel`."""
    compiled = _backward_kernel(min(8, cpu.registers * 3 // 8), cpu.lanes)

    def run(first: int, last: int) -> None:
        dx[:, first:last] = 0
        panels = arena.empty((_PACKED,), np.float32)
        compiled(saved, dz, weights, d_weights, d_bias, dx, first, last, panels)

    cpu.divide(run, weights.shape[2], dz.size)


@inline
def _add_product(
    c: NDArray,
    c_rows: Index,
    a: NDArray,
    a_rows: Index,
    a_steps: Index,
    b: NDArray,
    b_rows: Index,
    first: int,
    last: int,
    panels: NDArray,
    height: int,
    lanes: int,
) -> None:
    """Add to `c[c_rows[i] + j]` the sum over k of `a[a_rows[i] + a_steps[k]] * b[b_rows[k] + j]`, first <= j < last."""
    width, two, most = 2 * lanes, spaced(lanes, 2), min(_DEPTH, len(b_rows))
    block, edge = _PACKED // most // width * width, np.empty((height, width), np.float32)
    factors = np.empty((len(c_rows) + height) * most, np.float32)  # `a`, in the order that the tiles read it
    for upper in range(0, len(b_rows), _DEPTH):
        depth = min(_DEPTH, len(b_rows) - upper)
        for top in range(0, len(c_rows), height):
            sources = offsets(a_rows, top, height)
            for k in range(depth):
                store(factors, spaced(1, height), top * depth + k * height, load(a, sources, a_steps[upper + k], 1))
        for left in range(first, last, block):
            right = min(last, left + block)
            for k in range(depth):
                for j in range(left, right, width):
                    store(panels, (j - left) * depth + k * width, two, load(b, b_rows[upper + k] + j, two, lanes))
            for top in range(0, len(c_rows), height):
                sinks, later = offsets(c_rows, top, height), offsets(c_rows, top + height, height)
                for j in range(left, right, width):
                    total, panel = full(0, height, 2, lanes), (j - left) * depth
                    prefetch(c, later, j)
                    for k in range(depth):
                        column = spread(factors, spaced(1, height), top * depth + k * height, 1, lanes)
                        total = multiply_add(column, load(panels, panel + k * width, two, lanes), total)
                    if j + width <= right:
                        accumulate(c, sinks, (j, j + lanes), total, len(c_rows) - top)
                        continue
                    store(edge, spaced(width, height), two, total)  # what lies past it may be another thread's
                    for row in range(min(height, len(c_rows) - top)):
                        for i in range(right - j):
                            c[c_rows[top + row] + j + i] += edge[row, i]


@cache
def _backward_kernel(height: int, lanes: int) -> Callable[..., None]:
    @kernel
    def dense_backward(
        saved: Saved,
        dz: NDArray,
        weights: NDArray,
        d_weights: NDArray,
        d_bias: NDArray,
        dx: NDArray,
        first: int,
        last: int,
        panels: NDArray,
    ) -> None:
        # d_weights (channels, taps) += dz' @ x, and then dx (pairs, taps) += dz @ weights; for some of the taps.
        x, rows, slots, (_, channels, taps) = saved.x.reshape(-1), saved.rows, saved.slots, weights.shape
        each, start = np.arange(channels), 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            pairs, own = np.arange(start, end), (slot * channels + each) * taps
            if first == 0:
                sum_rows(dz, 0, pairs * channels, d_bias[slot], lanes)
            c, c_rows, a_rows, a_steps, b, b_rows = (
                d_weights.reshape(-1),
                own,
                each,
                pairs * channels,
                x,
                rows[pairs] * taps,
            )
            for _ in range(2 if len(dx) else 1):
                _add_product(c, c_rows, dz, a_rows, a_steps, b, b_rows, first, last, panels, height, lanes)
                c, c_rows, a_rows, a_steps, b, b_rows = (
                    dx.reshape(-1),
                    pairs * taps,
                    a_steps,
                    a_rows,
                    weights.reshape(-1),
                    own,
                )
            start = end

    return dense_backward
