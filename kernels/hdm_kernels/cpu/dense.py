"""Wide dense layers. The weights are read where they lie, so a step of the optimiser leaves nothing to pack.

Threads share the columns of a result. No sum is split between them, so their number changes nothing.
"""

from collections.abc import Callable
from functools import cache
from math import lcm

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array
from hdm_kernels.cpu.conv_backward import Saved, sum_rows
from hdm_kernels.cpu.memory import LINE_FLOATS, SLACK
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.products import RUN, Product, Rows, add_product, new_panels, tile_for
from hdm_kernels.cpu.tiles import (
    LANE_NUMBERS,
    add,
    full,
    load,
    multiply_add,
    offsets,
    prefetch,
    spaced,
    spaced_from,
    store,
    sum_lanes,
    where_greater,
)
from hdm_kernels.cpu.windows import Inputs, Launch, Outputs, progression, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

_GROUP = 4  # channels in a tile of the forward pass
_STRETCH = 512  # taps of a group that stay in the first cache
_INPUTS = 60_000  # floats of input that stay in the second


def is_wide(block: Block) -> bool:
    """Say whether a layer is dense, and has so many weights that packing them after each step would not pay."""
    taps, channels = block.window.taps, block.channels
    return block.window.padded[:2] == (1, 1) and taps >= 256 and channels >= 16 and taps * channels > 2**15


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
        inside, kernels = room[-np.int64(room.ctypes.data // 4) % LINE_FLOATS :], progression(0, taps, last)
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
    cpu: Processor,
    saved: Saved,
    dz: NDArray,
    weights: NDArray,
    d_weights: NDArray,
    d_bias: NDArray,
    dx: NDArray,
    vectors: int = 2,
    last_run: int = RUN,
) -> None:
    """A `BackwardKernel`. `add_product` explains the last two arguments."""
    compiled = _backward_kernel(*tile_for(vectors, cpu.lanes, cpu.registers))
    zeros = np.zeros(weights.shape[2] + SLACK, np.float32)[:-SLACK]  # not scratch memory, so that a replay has them too

    def run(first: int, last: int) -> None:
        compiled(saved, dz, weights, d_weights, d_bias, dx, first, last, last_run, zeros, new_panels())

    cpu.divide(run, weights.shape[2], dz.size, multiple=lcm(vectors * cpu.lanes, LINE_FLOATS))


@cache
def _backward_kernel(height: int, vectors: int, lanes: int) -> Callable[..., None]:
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
        last_run: int,
        zeros: NDArray,
        panels: NDArray,
    ) -> None:
        # For each node, and the taps from `first` to `last`:
        #     d_weights (channels, taps) += dz.T @ x
        #     dx (pairs, taps) = dz @ weights
        _, channels, taps = weights.shape
        start = 0
        while start < len(saved.slots):
            slot = saved.slots[start]
            end = run_end(saved.slots, start)
            outputs = progression(start * channels, channels, end - start)
            if first == 0:
                sum_rows(dz, 0, outputs, d_bias[slot], lanes)

            weight_starts = progression(slot * channels * taps, taps, channels)
            gradients = Rows(dz.reshape(-1), outputs)
            inputs = Rows(saved.x.reshape(-1), saved.rows[start:end] * taps)
            node_weights = Rows(weights.reshape(-1), weight_starts)
            d_inputs = Rows(dx.reshape(-1), progression(start * taps, taps, end - start))
            products = (
                Product(Rows(d_weights.reshape(-1), weight_starts), gradients, inputs, True, zeros[:0]),
                Product(d_inputs, gradients, node_weights, False, zeros),
            )
            for number in range(2 if len(dx) else 1):  # a loop, so that the product is compiled once
                add_product(products[number], first, last, last_run, panels, height, vectors, lanes)
            start = end

    return dense_backward
