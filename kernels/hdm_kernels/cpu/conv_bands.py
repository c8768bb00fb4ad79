"""A block's forward pass with lanes over bands of pixels: for convolutions with few channels."""

from collections.abc import Callable
from functools import cache
from math import prod

import numpy as np

from hdm_kernels.contract import Array, Host, Index
from hdm_kernels.cpu.bands import Bands, back_to_front, to_planes
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.tiles import add, full, load, multiply_add, offsets, spaced, spread, store, transpose, where_greater
from hdm_kernels.cpu.windows import locate, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

_TRANSPOSE_COST, _STORE_COST = 12, 6  # of one vector, in multiply-adds; fitted to timings on AVX2


class AcrossBands:
    """It reads the weights where they lie, so it has nothing to pack."""

    panel_shape = (0,)

    def __init__(self, block: Block, lanes: int, registers: int) -> None:
        self.bands, self.lanes = Bands.of(block, lanes), lanes
        windows, channels, accumulators = len(self.bands.windows), block.channels, registers * 3 // 4
        tiles = [(min(8, accumulators // columns), columns) for columns in (3, 4, 2)]
        work = [-(-windows // rows) * rows * -(-channels // columns) * columns for rows, columns in tiles]
        self.tile, self.strip_size = tiles[work.index(min(work))], windows * channels
        transposed = self.bands.size + prod(block.output[1:])
        self.cost = len(self.bands.starts) * (min(work) * (block.window.taps + _STORE_COST) + _TRANSPOSE_COST * transposed) / lanes

    def pack(self, weights: Array, bias: Array, panels: Array) -> None:
        pass

    def __call__(self, x: Array, rows: Index, slots: Index, weights: Array, bias: Array, panels: Array, *results: Array) -> None:
        planes, strip = (arena.empty(((size + self.lanes) * self.lanes,), np.float32) for size in (self.bands.size, self.strip_size))
        _kernel(*self.tile, self.lanes)(x, rows, slots, weights, bias, *self.bands, planes, strip, *results)


@cache
def _kernel(height: int, columns: int, lanes: int) -> Callable[..., None]:
    """Compile for a tile of `height` windows by `columns` channels."""

    @kernel
    def conv_across_bands(  # fmt: skip
        x: Host, rows: Index, slots: Index, weights: Host, bias: Host,
        starts: Index, size: int, windows: Index, taps: Index,
        planes: Host, strip: Host, floor: float, y: Host, winners: Host,
    ) -> None:  # fmt: skip
        # planes (size, lanes) -> strip (pooling area, output width, channels, lanes) -> y and, if not empty, winners.
        channels, outputs = weights.shape[1], y.shape[1] // len(starts)
        area, each_channel = len(windows) * channels // outputs, np.arange(channels)
        in_weights, in_strip, cells = each_channel * len(taps), each_channel * lanes, np.arange(len(windows)) * channels * lanes
        sources, sinks = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
        start = 0
        while start < len(slots):
            end, own = run_end(slots, start), weights[slots[start]]
            for first in range(start * len(starts), end * len(starts), lanes):
                count = min(lanes, end * len(starts) - first)
                locate(sources[:count], rows, x.shape[1], starts, first)
                to_planes(x, sources[:count], size, planes, lanes)

                for left in range(0, channels, columns):
                    kernels, places = offsets(in_weights, left, columns), offsets(in_strip, left, columns)
                    biases = spread(bias, slots[start] * channels, offsets(each_channel, left, columns), 1, lanes)
                    for top in range(0, len(windows), height):
                        corners, total = offsets(windows, top, height), add(full(-0.0, height, 1, lanes), biases)
                        for tap in range(len(taps)):
                            total = multiply_add(load(planes, corners, taps[tap], lanes), spread(own, tap, kernels, 1, lanes), total)
                        store(strip, offsets(cells, top, height), places, total)

                for lane in range(lanes):
                    sinks[lane] = (first + min(lane, count - 1)) * outputs
                targets = offsets(sinks, 0, lanes)
                for output in back_to_front(outputs, lanes):
                    best, winner = load(strip, spaced(lanes, lanes), output * lanes, lanes), full(0, lanes, 1, lanes)
                    for candidate in range(1, area):
                        other = load(strip, spaced(lanes, lanes), (candidate * outputs + output) * lanes, lanes)
                        winner = where_greater(other, best, candidate, winner)
                        best = where_greater(best, other, best, other)
                    store(y, targets, output, transpose(where_greater(floor, best, floor, best)))
                    if len(winners):
                        store(winners, targets, output, transpose(winner))
            start = end

    return conv_across_bands
