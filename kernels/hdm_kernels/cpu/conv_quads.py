"""A block with few taps under a pool of four, as a first layer often is. Lanes run over channels.

The four windows are summed side by side and pooled in registers. With so few taps, keeping a running maximum in memory
would cost almost as much as the products.
"""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Index
from hdm_kernels.cpu.conv_channels import lay_out, pack_panels
from hdm_kernels.cpu.tiles import add, full, load, multiply_add, offsets, spaced, spread, store, where_greater
from hdm_kernels.cpu.windows import (
    Inputs,
    Launch,
    Outputs,
    best_of_four,
    lattice,
    locate,
    pooled_places,
    run_end,
    tap_offsets,
)
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

_CHUNK = 192  # pooling tiles that meet every group of channels in turn, while their inputs are in cache
_MOST_TAPS = 32


def suits(block: Block, lanes: int) -> bool:
    return prod(block.pool) == 4 and block.channels > lanes and block.window.taps <= _MOST_TAPS


class Quads:
    def __init__(self, block: Block, lanes: int, registers: int) -> None:
        window, self.tile = block.window, (registers // 16, lanes)
        _, self.order = lay_out(block.channels, window.size[0], window.taps // window.size[0], 2, lanes, 1)
        self.panel_shape = self.order.shape
        self.places, self.taps = pooled_places(window, block.pool), tap_offsets(window).ravel()
        self.candidates = lattice(window, block.pool, window.stride)
        self.cost = 4 * len(self.places) * len(self.order) * (2 * window.taps + 4)

    def pack(self, weights: Array, bias: Array, panels: Array) -> None:
        pack_panels(weights, bias, self.order, panels)

    def launch(self, inputs: Inputs, outputs: Outputs, weights: Array, bias: Array, panels: Array) -> Launch:
        return _kernel(*self.tile), (inputs, outputs, self.places, self.candidates, self.taps, panels)


@cache
def _kernel(height: int, lanes: int) -> Callable[..., None]:
    """Compile for `height` pooling tiles by two vectors of channels."""
    width = 2 * lanes

    @kernel
    def conv_quads(
        inputs: Inputs, outputs: Outputs, places: Index, candidates: Index, taps: Index, panels: NDArray
    ) -> None:
        # A store may spill into the channels of the next pixel. Groups go last to first, and so overwrite the spill.
        (x, rows, slots), (y, winners, floor), flat = inputs, outputs, inputs.x.reshape(-1)
        second, third, fourth = flat[candidates[1] :], flat[candidates[2] :], flat[candidates[3] :]
        channels, groups, vectors = y.shape[1] // len(places), panels.shape[1], spaced(lanes, 2)
        origins, cells, start = np.empty(_CHUNK, np.int64), np.empty(_CHUNK, np.int64), 0
        while start < len(slots):
            end = run_end(slots, start)
            for first in range(start * len(places), end * len(places), _CHUNK):
                count = min(_CHUNK, end * len(places) - first)
                chunk, chunk_cells = origins[:count], cells[:count]
                locate(chunk, rows, x.shape[1], places, first)
                for group in range(groups - 1, -1, -1):
                    panel = (slots[start] * groups + group) * (len(taps) + 1) * width
                    for i in range(count):
                        chunk_cells[i] = (first + i) * channels + group * width
                    for top in range(0, count, height):
                        corners = offsets(chunk, top, height)
                        a = b = c = d = full(0, height, 2, lanes)
                        for step in range(len(taps)):
                            tap, weights = taps[step], load(panels, panel + step * width, vectors, lanes)
                            a = multiply_add(spread(flat, corners, tap, 1, lanes), weights, a)
                            b = multiply_add(spread(second, corners, tap, 1, lanes), weights, b)
                            c = multiply_add(spread(third, corners, tap, 1, lanes), weights, c)
                            d = multiply_add(spread(fourth, corners, tap, 1, lanes), weights, d)
                        best, winner = best_of_four(a, b, c, d)
                        best = add(best, load(panels, panel + len(taps) * width, vectors, lanes))
                        targets = offsets(chunk_cells, top, height)
                        store(y, targets, vectors, where_greater(floor, best, floor, best))
                        if len(winners):
                            store(winners, targets, vectors, winner)
            start = end

    return conv_quads
