"""A block's forward pass: convolution, max-pool and ReLU in registers. Dense layers run here too."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from hdm_kernels.contract import Array, ConvBackward, Host, Index
from hdm_kernels.cpu import pointwise
from hdm_kernels.cpu.conv_backward import Backprop, plan_backward
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import add, full, load, merged_lanes, multiply_add, offsets, spaced, spread, store, sum_runs, where_greater
from hdm_kernels.cpu.windows import crop, lattice, locate, pad, pooled_places, run_end, tap_offsets
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

_CHUNK = 192  # windows that meet every group of channels in turn, while their inputs are in cache


@dataclass(frozen=True)
class _Plan:
    """How a block is computed: all that depends on its shape and not on its weights."""

    block: Block
    places: Index  # (pooled pixels,)
    taps: Index  # (pooling area, steps): the offset of each run of taps, for each window of a pooling tile
    order: Host  # (groups, steps + 1, width): where each packed weight comes from; the last step is the bias
    forward: Callable[..., None]
    backward: Backprop


class Packed(NamedTuple):
    plan: _Plan
    weights: Array
    bias: Array
    panels: Array  # (slots, groups, steps + 1, width)


def pack_conv(cpu: Processor, block: Block, weights: Array, bias: Array) -> Packed:
    plan = _plan(block, cpu.lanes, cpu.tile_rows(2))
    packed = Packed(plan, weights, bias, cpu.empty(len(weights), *plan.order.shape))
    repack_conv(packed)
    return packed


def repack_conv(packed: Packed) -> None:
    plan, weights, bias, panels = packed
    _pack(weights.reshape(len(weights), -1), bias, plan.order.ravel(), panels.reshape(len(weights), -1))


def conv(cpu: Processor, packed: Packed, x: Array, rows: Index, slots: Index, training: bool) -> tuple[Array, ConvBackward]:
    plan, weights, _, panels = packed
    block = plan.block
    x = pad(cpu, block.window, x)
    y = cpu.empty(len(rows), len(plan.places) * block.channels)
    winners = cpu.empty(len(y) if training and len(plan.taps) > 1 else 0, y.shape[1], dtype=np.uint8)
    plan.forward(x, rows, slots, plan.places, plan.taps, panels, pointwise.floor(block.activation), y, winners)
    pointwise.squash(block.activation, y)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        dz = pointwise.activation_backward(block.activation, y, dy, live)
        dx = cpu.zeros(len(live) if need_dx else 0, x.shape[1])
        plan.backward(x, rows, slots, live, dz, winners, weights, d_weights, d_bias, dx)
        return crop(cpu, block.window, dx) if need_dx else None

    return y, backward


@cache
def _plan(block: Block, lanes: int, wide_rows: int) -> _Plan:
    window, row_offsets = block.window, tap_offsets(block.window)
    columns, run = _choose_tile(block.channels, *row_offsets.shape, lanes)
    starts, order = _lay_out(block.channels, *row_offsets.shape, columns, lanes, run)
    return _Plan(
        block,
        places=pooled_places(window, block.pool),
        taps=lattice(window, block.pool, window.stride)[:, None] + row_offsets[:, starts].ravel(),
        order=order,
        forward=_forward_kernel(8 if columns == 1 else wide_rows, columns, lanes, run),
        backward=plan_backward(block, lanes, wide_rows),
    )


def _choose_tile(channels: int, height: int, row_taps: int, lanes: int) -> tuple[int, int]:
    """Return the cheapest (columns, run): the vectors across the tile, and the adjacent taps that a channel takes.

    Lanes run over output channels. Where those are too few to fill the tile, they run over taps as well, down to a
    single output whose lanes are all taps.
    """

    def cost(choice: tuple[int, int]) -> float:
        columns, run = choice
        groups, steps = -(-channels * run // (columns * lanes)), height * -(-row_taps // run)
        step_cost = 1.5 if columns == 1 else 2  # with one column, each multiplication waits for a load
        return groups * (steps * step_cost + 2 * run.bit_length())

    runs = [run for run in (1, 2, 4, 8, 16) if run <= min(lanes, row_taps)]
    return min(((columns, run) for run in runs for columns in (2, 1)), key=cost)


def _lay_out(channels: int, height: int, row_taps: int, columns: int, lanes: int, run: int) -> tuple[Index, Host]:
    """Return where each run of taps starts in a row of the window, and the packing order (see `_Plan`)."""
    # A row's last run moves back to end with the row; the taps that it repeats get the weight 0.
    wanted = np.arange(0, row_taps, run)
    starts = np.minimum(wanted, row_taps - run)
    in_row = starts[:, None] + np.arange(run)
    tap = (np.arange(height)[:, None, None] * row_taps + in_row).reshape(-1, 1, run)
    fresh = np.tile(in_row >= wanted[:, None], (height, 1))[:, None]

    group_size = columns * lanes // run
    channel = np.arange(-(-channels // group_size) * group_size).reshape(-1, 1, group_size, 1)
    weights = np.where(fresh & (channel < channels), channel * height * row_taps + tap, -1)
    if columns == 2 and run > 1:
        weights = weights.reshape(len(channel), len(tap), lanes, 2)[:, :, np.argsort(merged_lanes(lanes))]
    bias = np.full((len(channel), 1, columns * lanes), -1)
    bias[:, :, :group_size] = np.where(channel < channels, channels * height * row_taps + channel, -1)[..., 0]
    return starts, np.concatenate([weights.reshape(len(channel), len(tap), -1), bias], axis=1).astype(np.int32)


@kernel
def _pack(weights: Host, bias: Host, order: Host, panels: Host) -> None:
    size = weights.shape[1]
    source = np.zeros(1 + size + bias.shape[1], np.float32)
    for slot in range(len(weights)):
        for i in range(size):
            source[1 + i] = weights[slot, i]
        for i in range(bias.shape[1]):
            source[1 + size + i] = bias[slot, i]
        for i in range(len(order)):
            panels[slot, i] = source[np.uint64(1 + order[i])]


@cache
def _forward_kernel(height: int, columns: int, lanes: int, run: int) -> Callable[..., None]:
    """Compile for a tile of `height` windows by `columns` vectors of channels."""
    width = columns * lanes
    out_vectors, out_lanes = (columns, lanes) if run == 1 else (1, width // run)

    @kernel
    def conv_forward(
        x: Host, rows: Index, slots: Index, places: Index, taps: Index, panels: Host, floor: float, y: Host, winners: Host
    ) -> None:
        # x (inputs, padded size) -> y and, unless it is empty, winners (pairs, places x channels).
        # Windows are counted across the pairs of a node, so a tile is full even when an image has one pixel.
        # A store may spill into the channels of the next pixel. Groups go last to first, and so overwrite the spill.
        channels, groups, steps = y.shape[1] // len(places), panels.shape[1], taps.shape[1]
        weight_columns, out_columns = spaced(lanes, columns), spaced(out_lanes, out_vectors)
        origins, cells = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64)
        start = 0
        while start < len(slots):
            end = run_end(slots, start)
            for first in range(start * len(places), end * len(places), _CHUNK):
                count = min(_CHUNK, end * len(places) - first)
                chunk, chunk_cells = origins[:count], cells[:count]
                locate(chunk, rows, x.shape[1], places, first)
                for group in range(groups - 1, -1, -1):
                    panel = (slots[start] * groups + group) * (steps + 1) * width
                    for i in range(count):
                        chunk_cells[i] = (first + i) * channels + group * width // run
                    for top in range(0, count, height):
                        corners = offsets(chunk, top, height)
                        best, winner = full(-np.inf, height, out_vectors, out_lanes), full(0, height, out_vectors, out_lanes)
                        for candidate in range(len(taps)):
                            total = full(0, height, columns, lanes)
                            for step in range(steps):
                                values = spread(x, corners, taps[candidate, step], run, lanes)
                                weights = load(panels, panel + step * width, weight_columns, lanes)
                                total = multiply_add(values, weights, total)
                            sums = sum_runs(total, run)
                            if len(winners) and candidate:
                                winner = where_greater(sums, best, candidate, winner)
                            best = where_greater(best, sums, best, sums)
                        best = add(best, load(panels, panel + steps * width, out_columns, out_lanes))
                        targets = offsets(chunk_cells, top, height)
                        store(y, targets, out_columns, where_greater(floor, best, floor, best))
                        if len(winners):
                            store(winners, targets, out_columns, winner)
            start = end

    return conv_forward
