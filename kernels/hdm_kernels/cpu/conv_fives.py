"""The forward pass of the paper's block: a 5x5 convolution under a 2x2 pool. Lanes run over bands.

Along each row it uses Winograd's F(4, 5), which takes 8 multiplications for a stretch of 4 outputs, and not 20.
With d the 8 pixels under a stretch and g a row of the kernel, the outputs are A'[(G g) * (B' d)].
Each of the 8 places of a transformed stretch is a cell. The products are summed over rows and channels before A'.
"""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Index
from hdm_kernels.cpu.bands import TRANSPOSE_COST, Bands, new_planes, to_planes
from hdm_kernels.cpu.prefetching import fetch, share, span_of
from hdm_kernels.cpu.tiles import (
    add,
    full,
    linear_map,
    load,
    multiply,
    multiply_add,
    spaced,
    spaced_from,
    spread,
    store,
    transpose,
    where_greater,
)
from hdm_kernels.cpu.windows import Inputs, Launch, Outputs, locate, run_end
from hdm_kernels.cpu.winograd import best_of_four
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel, subroutine

# Interpolation at 0, 1, -1, 2, -2, 1/2, -1/2 and infinity. The two cells of such a pair are the sum and the difference
# of an even and an odd part, so each matrix below gives or takes those parts.
# G is multiplied up to whole numbers, and `_SCALE` is divided out last, so that small whole numbers give exact sums.
_PAIRS = np.eye(8)
_PAIRS[1:7, 1:7] = np.kron(np.eye(3), [[1, 1], [1, -1]])
_B = np.array(
    [
        [1, 0, -5.25, 0, 5.25, 0, -1, 0],
        [0, 0, 1, 0, -4.25, 0, 1, 0],
        [0, 1, 0, -4.25, 0, 1, 0, 0],
        [0, 0, 0.25, 0, -1.25, 0, 1, 0],
        [0, 0.5, 0, -2.5, 0, 2, 0, 0],
        [0, 0, 4, 0, -5, 0, 1, 0],
        [0, 2, 0, -2.5, 0, 0.5, 0, 0],
        [0, -1, 0, 5.25, 0, -5.25, 0, 1],
    ]
).T
_G = np.array(
    [
        [180, 0, 0, 0, 0],
        [-40, 0, -40, 0, -40],
        [0, -40, 0, -40, 0],
        [2, 0, 8, 0, 32],
        [0, 4, 0, 16, 0],
        [16, 0, 4, 0, 1],
        [0, 8, 0, 2, 0],
        [0, 0, 0, 0, 180],
    ]
)
_A = np.array(
    [[1, 1, 0, 1, 0, 8, 0, 0], [0, 0, 1, 0, 2, 0, 4, 0], [0, 1, 0, 4, 0, 2, 0, 0], [0, 0, 1, 0, 8, 0, 1, 1]]
).T
_SCALE = np.float32(180)

_ONE, _TWO = np.eye(1), np.eye(2)
_from_weights = linear_map(_ONE, _PAIRS @ _G)
_from_pixels, _combine = linear_map(_ONE, _B.T), linear_map(_ONE, _PAIRS)
_combine_both, _to_outputs = linear_map(_TWO, _PAIRS), linear_map(_TWO, _A.T)
# Both rows of a stretch hold two pooling tiles. These pick one corner of each.
_top_left, _top_right, _bottom_left, _bottom_right = (
    linear_map(_TWO[[row]], np.eye(4)[column::2]) for row in (0, 1) for column in (0, 1)
)

_PIXELS_COST, _OUTPUTS_COST = 30, 60  # in multiply-adds: of transforming a stretch, and a stretch of both rows
_LEAST_OUTPUTS = 16  # of a band: a whole vector of any width


def suits(block: Block) -> bool:
    """A tile of the products has both rows of two stretches, for two channels."""
    is_five = (block.window.size, block.window.stride, block.pool) == ((5, 5), (1, 1), (2, 2))
    _, width, channels = block.output
    return is_five and width % 2 == 0 and width >= 4 and channels >= 2 and width * channels >= _LEAST_OUTPUTS


class _Buffers(NamedTuple):
    """Each holds vectors, with a lane for each band."""

    planes: NDArray  # (6, padded width, depth)
    cells: NDArray  # (8, stretches, 6, depth)
    products: NDArray  # (8, 2 stretches, 2 rows, 2 channels)
    best: NDArray  # (output width, channels)
    won: NDArray  # the same shape


class AcrossFives:
    def __init__(self, block: Block, lanes: int, registers: int) -> None:
        self.bands, self.lanes = Bands.of(block, lanes), lanes
        _, self.width, depth = block.window.padded
        stretches, outputs = block.output[1] // 2, prod(block.output[1:])
        self.panel_shape = block.channels, 5, 8, depth
        self.sizes = self.bands.size, 8 * stretches * 6 * depth, 64, outputs, outputs

        of_a_stretch = _PIXELS_COST * 6 * depth + block.channels * (2 * 8 * 5 * depth + _OUTPUTS_COST)
        of_a_band = stretches * of_a_stretch + TRANSPOSE_COST * (self.bands.size + outputs)
        self.cost = len(self.bands.starts) * of_a_band / lanes

    def pack(self, weights: Array, bias: Array, panels: Array) -> None:
        _pack_kernel(self.lanes)(weights, panels.reshape(-1, 8, panels.shape[-1]))

    def launch(self, inputs: Inputs, outputs: Outputs, weights: Array, bias: Array, panels: Array) -> Launch:
        buffers = _Buffers(*(new_planes(size, self.lanes) for size in self.sizes))
        arguments = self.bands.starts, self.bands.size, self.width, inputs, outputs, panels, bias, buffers
        return _kernel(panels.shape[-1], self.lanes), arguments


@cache
def _pack_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def fives_pack(weights: NDArray, panels: NDArray) -> None:
        # Each row of each kernel goes from (5, depth) to (8, depth).
        depth = panels.shape[2]
        cells = np.empty((8, lanes), np.float32)
        for row in range(len(panels)):
            for left in range(0, depth, lanes):
                taps = load(weights, 5 * depth * row + left, spaced(depth, 5), lanes)
                store(cells, 0, spaced(lanes, 8), _from_weights(taps))
                for cell in range(8):
                    for i in range(min(lanes, depth - left)):
                        panels[row, cell, left + i] = cells[cell, i]

    return fives_pack


@subroutine
def _end_of_alike(rows: Index, slots: Index, start: int, end: int) -> int:
    """Return where the nodes end that read the same rows as the node from `start` to `end`, and follow it."""
    last = end
    while last < len(slots) and run_end(slots, last) - last == end - start:
        for i in range(end - start):
            if rows[last + i] != rows[start + i]:
                return last
        last += end - start
    return last


@cache
def _kernel(depth: int, lanes: int) -> Callable[..., None]:
    line = depth * lanes  # in `cells`, from one row to the next

    @kernel
    def conv_across_fives(
        starts: Index,
        size: int,
        width: int,
        inputs: Inputs,
        results: Outputs,
        panels: NDArray,
        bias: NDArray,
        buffers: _Buffers,
    ) -> None:
        # x -> planes -> cells -> products -> best and won -> y and winners.
        # Nodes that read the same images, as the first layers of a tree's level do, share their cells.
        # The last tile of stretches, of channels and of outputs moves back to end with them.
        (x, rows, slots), (y, winners, floor), (planes, cells, products, best, won) = inputs, results, buffers
        channels, bands = panels.shape[1], len(starts)
        outputs = y.shape[1] // bands
        stretches = outputs // channels // 2
        tile_rows, kernels = (0, line, 6 * line, 7 * line), (0, 40 * depth)
        square, sources = spaced(lanes, lanes), np.empty(lanes, np.int64)
        start = 0
        while start < len(slots):
            end = run_end(slots, start)
            last = _end_of_alike(rows, slots, start, end)
            for first in range(start * bands, end * bands, lanes):
                count = min(lanes, end * bands - first)
                locate(sources[:count], rows, x.shape[1], starts, first)
                to_planes(x, sources[:count], size, planes, lanes)
                for stretch in range(stretches):
                    for row in range(6):
                        for i in range(0, line, lanes):
                            pixels = load(planes, (row * width + 4 * stretch) * line + i, spaced(line, 8), lanes)
                            cell_columns = spaced(stretches * 6 * line, 8)
                            store(cells, (6 * stretch + row) * line + i, cell_columns, _combine(_from_pixels(pixels)))

                for pair in range(start, last, end - start):
                    slot, band = slots[pair], first + (pair - start) * bands
                    written = span_of(band, count, bands)
                    fetch(winners, written)
                    for turn in range(-(-stretches // 2)):
                        top = min(2 * turn, stretches - 2)
                        fetch(y, share(written, turn, -(-stretches // 2)))
                        for wanted in range(0, channels, 2):
                            left = min(wanted, channels - 2)
                            for cell in range(8):
                                at = (cell * stretches + top) * 6 * line
                                own = ((slot * channels + left) * 40 + cell) * depth
                                total = full(0, 4, 2, lanes)
                                for i in range(depth):
                                    for row in range(5):
                                        values = load(cells, tile_rows, at + row * line + i * lanes, lanes)
                                        weights = spread(panels, own + 8 * row * depth + i, kernels, 1, lanes)
                                        total = multiply_add(values, weights, total)
                                places = spaced_from(8 * cell * lanes, 2 * lanes, 4, 4)
                                store(products, places, spaced(lanes, 2), total)
                            for number in range(4):
                                stretch, channel = top + number // 2, left + number % 2
                                both_rows = spaced_from((number // 2 * 4 + number % 2) * lanes, 2 * lanes, 2, 2)
                                z = _to_outputs(_combine_both(load(products, both_rows, spaced(8 * lanes, 8), lanes)))
                                z, winner = best_of_four(_top_left(z), _top_right(z), _bottom_left(z), _bottom_right(z))
                                z = multiply(add(z, bias[slot, channel] * _SCALE), 1 / _SCALE)
                                place, two = (2 * stretch * channels + channel) * lanes, spaced(channels * lanes, 2)
                                store(best, place, two, where_greater(floor, z, floor, z))
                                store(won, place, two, winner)

                    targets = spaced_from(band * outputs, outputs, lanes, count)
                    for wanted in range(0, outputs, lanes):
                        left = min(wanted, outputs - lanes)
                        store(y, targets, left, transpose(load(best, square, left * lanes, lanes)))
                        if len(winners):
                            store(winners, targets, left, transpose(load(won, square, left * lanes, lanes)))
            start = last

    return conv_across_fives
