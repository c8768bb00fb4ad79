"""A 3x3 convolution under a 2x2 pool by Winograd's F(2x2, 3x3): 16 multiplications a pooling tile, in place of 36.

With d the 4x4 pixels under a tile and g the kernel, the tile is A'[(G g G') * (B' d B)]A. Summed over the input
channels, the bracket is 16 matrix products.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from hdm_kernels.contract import Array, Host, Index
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.tiles import (
    add,
    exchange,
    full,
    load,
    multiply_add,
    spaced,
    spread,
    store,
    subtract,
    where_greater,
)
from hdm_kernels.cpu.windows import Inputs, Launch, Outputs, best_of_four, locate, pooled_places, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline, kernel

_G = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], np.float32)
_TRANSFORM_COST = 50  # of one vector of channels, in or out, in multiply-adds


def suits(block: Block) -> bool:
    return (block.window.size, block.window.stride, block.pool) == ((3, 3), (1, 1), (2, 2))


class Winograd:
    def __init__(self, block: Block, lanes: int, registers: int) -> None:
        _, width, self.depth = block.window.padded
        columns = 1 if block.channels <= lanes else 2
        self.tile = min(8, registers * 3 // 4 // columns), columns, lanes
        groups, vectors = -(-block.channels // (columns * lanes)), -(-self.depth // lanes)
        self.panel_shape = groups, 16, self.depth, columns * lanes
        self.places, self.line = pooled_places(block.window, block.pool), width * self.depth
        products = groups * 16 * (max(1.5, columns) * self.depth + columns)
        self.cost = len(self.places) * (products + _TRANSFORM_COST * (vectors + groups * columns))

    def pack(self, weights: Array, bias: Array, panels: Array) -> None:
        _pack(weights, panels)

    def launch(self, inputs: Inputs, outputs: Outputs, weights: Array, bias: Array, panels: Array) -> Launch:
        height, columns, lanes = self.tile
        buffers = tuple(
            arena.empty((16 * height * size,), np.float32) for size in (self.depth + lanes, columns * lanes)
        )
        return _kernel(*self.tile), (inputs, outputs, self.places, self.line, panels, bias, buffers)


@kernel
def _pack(weights: Host, panels: Host) -> None:
    """weights (slots, channels, 3 x 3 x depth) -> G g G' as (slots, groups, 16, depth, width)."""
    slots, groups, _, depth, width = panels.shape
    own, half = np.zeros((9 * depth, width), np.float32), np.empty((3, width), np.float32)
    for slot, group in np.ndindex(slots, groups):
        own[:] = 0
        for i in range(min(width, weights.shape[1] - group * width)):
            for tap in range(9 * depth):
                own[tap, i] = weights[slot, group * width + i, tap]
        for k, row in np.ndindex(depth, 4):
            for column in range(3):
                at = column * depth + k
                for i in range(width):
                    top, middle, bottom = own[at, i], own[at + 3 * depth, i], own[at + 6 * depth, i]
                    half[column, i] = _G[row, 0] * top + _G[row, 1] * middle + _G[row, 2] * bottom
            for column in range(4):
                for i in range(width):
                    value = _G[column, 0] * half[0, i] + _G[column, 1] * half[1, i] + _G[column, 2] * half[2, i]
                    panels[slot, group, 4 * row + column, k, i] = value


@inline
def _four(array: Host, rows: Any, start: int, step: int, lanes: int) -> Any:
    return (
        load(array, rows, start, lanes),
        load(array, rows, start + step, lanes),
        load(array, rows, start + 2 * step, lanes),
        load(array, rows, start + 3 * step, lanes),
    )


@inline
def _times_b(parts: Any) -> Any:
    a, b, c, d = parts
    return subtract(a, c), add(b, c), subtract(c, b), subtract(b, d)


@inline
def _times_a(parts: Any) -> Any:
    a, b, c, d = parts
    return add(add(a, b), c), subtract(subtract(b, c), d)


@inline
def _pool(products: Host, start: int, plane: int, lanes: int) -> Any:
    """Return the maximum of one tile's four outputs, and its place."""
    upper, lower = _times_a(exchange(_times_a(_four(products, spaced(4 * plane, 4), start, plane, lanes))))
    (first, second), (third, fourth) = exchange((upper,)), exchange((lower,))
    return best_of_four(first, second, third, fourth)


@cache
def _kernel(height: int, columns: int, lanes: int) -> Callable[..., None]:
    """Compile for `height` pooling tiles by `columns` vectors of channels."""
    width = columns * lanes

    @kernel
    def conv_winograd(
        inputs: Inputs, outputs: Outputs, places: Index, line: int, panels: Host, bias: Host, buffers: tuple[Host, Host]
    ) -> None:
        # x -> planes (vectors of depth, 16, tiles, lanes) -> products (16, tiles, width) -> y.
        # A store may spill into the next pixel. Groups go last to first, and so overwrite the spill.
        (x, rows, slots), (y, winners, floor), (planes, products) = inputs, outputs, buffers
        (_, groups, _, depth, _), channels = panels.shape, bias.shape[1]
        origins, vectors, plane, start = np.zeros(height, np.int64), spaced(lanes, columns), height * lanes, 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for first in range(start * len(places), end * len(places), height):
                count = min(height, end * len(places) - first)
                locate(origins[:count], rows, x.shape[1], places, first)
                for tile in range(height):
                    for k in range(0, depth, lanes):
                        a, b, c, d = _times_b(
                            exchange(_times_b(_four(x, spaced(line, 4), origins[tile] + k, depth, lanes)))
                        )
                        at, across = 16 * height * k + tile * lanes, spaced(plane, 4)
                        store(planes, across, at, a)
                        store(planes, across, at + 4 * plane, b)
                        store(planes, across, at + 8 * plane, c)
                        store(planes, across, at + 12 * plane, d)
                for group in range(groups - 1, -1, -1):
                    for cell in range(16):
                        total, panel = full(0, height, columns, lanes), ((slot * groups + group) * 16 + cell) * depth
                        for base in range(0, depth, lanes):
                            at = 16 * height * base + cell * plane
                            for k in range(min(lanes, depth - base)):
                                weights = load(panels, (panel + base + k) * width, vectors, lanes)
                                total = multiply_add(
                                    spread(planes, spaced(lanes, height), at + k, 1, lanes), weights, total
                                )
                        store(products[cell * height * width :], spaced(width, height), vectors, total)
                    for tile in range(count):
                        for channel in range(group * width, min(channels, (group + 1) * width), lanes):
                            best, winner = _pool(products, tile * width + channel % width, height * width, lanes)
                            best = add(best, load(bias, slot * channels, channel, lanes))
                            store(y, (first + tile) * channels, channel, where_greater(floor, best, floor, best))
                            if len(winners):
                                store(winners, (first + tile) * channels, channel, winner)
            start = end

    return conv_winograd
