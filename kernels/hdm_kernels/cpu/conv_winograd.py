"""A 3x3 convolution, forward and backward, on squares of 4x4 outputs by Winograd's method (see `winograd`).

Summed over the input's channels, the transformed convolution is a matrix product for each of the 36 cells:

    products (squares, channels) = images (squares, depth) @ kernels (depth, channels)

The backward pass is the same chain in reverse, with each map transposed, so one transform of dz serves both gradients.
It transforms the weights and their gradient at every call, which pays only where a node has many squares.
"""

from collections.abc import Callable
from functools import cache
from math import gcd

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Index
from hdm_kernels.cpu.conv_backward import Saved
from hdm_kernels.cpu.matrices import Matrix, matrix_product, new_rows, product_tile, row_pitch
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.prefetching import fetch, fetch_rows, share, span_of
from hdm_kernels.cpu.tiles import (
    accumulate,
    add,
    linear_map,
    load,
    load_inside,
    multiply,
    spaced,
    spaced_from,
    spread,
    store,
    store_inside,
    transpose,
    where_equal,
    where_greater,
)
from hdm_kernels.cpu.windows import Inputs, Launch, Outputs, run_end
from hdm_kernels.cpu.winograd import (
    SCALE,
    Buffers,
    Layout,
    add_images,
    best_of_four,
    by_rows,
    by_strips,
    from_outputs,
    from_weights,
    in_strips,
    load_cells,
    outputs_of,
    store_cells,
    to_outputs,
    to_weights,
    transform_images,
)
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

# In multiply-adds, for one vector of channels; fitted to timings on AVX2.
_SQUARE_COST, _KERNEL_COST = 170, 450  # of transforming a square, in or out, and of transforming a kernel
_CALL_COST = 40_000  # of the buffers
_DENSE_COST = 2.4  # of a vector of a window in `conv_backward`'s matrix products
_SPARSE_COST, _LIST_COST = 2.5, 20  # of that vector in a winner, and of listing one; about half have a gradient

_sum_outputs = linear_map(np.ones((1, 4)))

# A square holds 2x2 pooling tiles. These pick one corner of each, and copy a value to all four.
_EVEN, _ODD = np.eye(4)[0::2], np.eye(4)[1::2]
_top_left, _top_right = linear_map(_EVEN, _EVEN), linear_map(_EVEN, _ODD)
_bottom_left, _bottom_right = linear_map(_ODD, _EVEN), linear_map(_ODD, _ODD)
_to_corners = linear_map((_EVEN + _ODD).T)
_CORNER_NUMBERS = np.tile(np.array([[0, 1], [2, 3]], np.float32), (2, 2))


def suits(block: Block) -> bool:
    is_plain = (block.window.size, block.window.stride) == ((3, 3), (1, 1)) and block.pool in ((1, 1), (2, 2))
    return is_plain and block.window.image[2] % 4 == 0 and block.channels % 4 == 0


class Winograd:
    """Both passes take the image without its padding.

    Vectors are narrowed until the channels fill them on both sides, so none spills into the next pixel.
    """

    def __init__(self, block: Block, lanes: int, registers: int) -> None:
        self.depth, self.channels = block.window.image[2], block.channels
        self.lanes, self.registers = gcd(lanes, self.depth, self.channels), registers
        self.tile = product_tile(self.channels, self.lanes, registers)
        self.layout = Layout.of(block)
        self.panel_shape = 36, row_pitch(self.depth * self.channels)

        squares = len(self.layout.output_rows) * len(self.layout.output_columns)
        inputs, outputs = self.depth / self.lanes, self.channels / self.lanes  # vectors of a pixel
        products = 36 * inputs * self.channels
        self.cost = squares * (products + _SQUARE_COST * (inputs + outputs))
        backward_cost = squares * (2 * products + _SQUARE_COST * (2 * inputs + outputs))
        window = 3 * -(-3 * self.depth // lanes)
        output_cost = _DENSE_COST * window if block.pool == (1, 1) else _SPARSE_COST * window + _LIST_COST
        self.backward_saving = block.size * output_cost - backward_cost
        self.node_cost = 2 * _KERNEL_COST * inputs * self.channels

    def pack(self, weights: Array, bias: Array, panels: Array) -> None:
        _pack_kernel(self.lanes)(weights, self.tile[1] * self.lanes, panels)

    def launch(self, inputs: Inputs, outputs: Outputs, weights: Array, bias: Array, panels: Array) -> Launch:
        buffers = Buffers.of(self.layout, self.depth, self.channels)
        compiled = _forward_kernel(*self.tile, self.lanes)
        return compiled, (self.layout, inputs, outputs, self.depth, panels, bias, buffers)

    def pays_backward(self, slots: Index) -> bool:
        """Whether what is saved on each pair outweighs what is spent on each node, counting those between too."""
        nodes = int(slots[-1] - slots[0]) + 1 if len(slots) else 0
        return len(slots) * self.backward_saving > nodes * self.node_cost + _CALL_COST

    def backward(
        self, saved: Saved, dz: NDArray, weights: NDArray, d_weights: NDArray, d_bias: NDArray, dx: NDArray
    ) -> None:
        """Add to `d_weights` and `d_bias`, and fill `dx` unless it is empty."""
        compiled = _backward_kernel(*product_tile(self.depth, self.lanes, self.registers), self.lanes)
        with arena:
            buffers = Buffers.of(self.layout, self.depth, self.channels)
            kernels, d_kernels = (new_rows(*self.panel_shape) for _ in range(2))
            compiled(self.layout, saved, dz, weights, d_weights, d_bias, dx, buffers, kernels, d_kernels)


@cache
def _pack_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def winograd_pack(weights: NDArray, width: int, panels: NDArray) -> None:
        # weights (slots, channels, 3 x 3 x depth) -> for each slot and cell, (depth, channels) in strips of this width.
        slots, channels, taps = weights.shape
        depth, turned = taps // 9, np.empty((lanes, 9, lanes), np.float32)  # (depth, pixels of the kernel, channels)
        for slot in range(slots):
            kernels = panels[slot]
            for left in range(0, channels, lanes):
                for top in range(0, depth, lanes):
                    for pixel in range(9):
                        corner = (slot * channels + left) * taps + pixel * depth + top
                        block = transpose(load(weights, spaced(taps, lanes), corner, lanes))
                        store(turned, spaced(9 * lanes, lanes), pixel * lanes, block)
                    for i in range(lanes):
                        values = load(turned, spaced_from(9 * lanes * i, 3 * lanes, 3, 3), spaced(lanes, 3), lanes)
                        store_cells(kernels, in_strips(top + i, left, depth, width), from_weights(values))

    return winograd_pack


@cache
def _forward_kernel(height: int, vectors: int, lanes: int) -> Callable[..., None]:
    width = vectors * lanes

    @kernel
    def winograd_forward(
        layout: Layout, inputs: Inputs, outputs: Outputs, depth: int, panels: NDArray, bias: NDArray, buffers: Buffers
    ) -> None:
        x, rows, slots = inputs
        y, winners, floor = outputs
        _, images, products = buffers
        channels, bands, across = bias.shape[1], len(layout.output_rows), len(layout.output_columns)
        is_pooled, start = layout.output_rows.shape[1] == 2, 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            kernels = panels[slot]
            for first in range(start * bands, end * bands, layout.chunk):
                count = min(layout.chunk, end * bands - first)
                transform_images(layout, x, rows, first, count, depth, buffers, lanes)
                present, coming = span_of(first, count, bands), span_of(first + count, count, bands)
                for cell in range(36):
                    fetch_rows(x, rows, share(coming, cell, 36))
                    fetch(y, share(present, cell, 36))
                    a, b = by_rows(images, cell, depth), by_strips(kernels, cell, depth, width)
                    shape = count * across, depth, channels
                    matrix_product(a, b, by_rows(products, cell, channels), shape, False, height, vectors, lanes)
                for i in range(count):
                    pair, band = divmod(first + i, bands)
                    for square in range(across):
                        for left in range(0, channels, lanes):
                            sums = to_outputs(load_cells(products, (i * across + square) * channels + left, lanes))
                            shift = multiply(load(bias, slot * channels, left, lanes), SCALE)
                            at = pair * y.shape[1] + left
                            if is_pooled:
                                best, winner = best_of_four(
                                    _top_left(sums), _top_right(sums), _bottom_left(sums), _bottom_right(sums)
                                )
                                best = multiply(add(best, shift), 1 / SCALE)
                                two_rows, two_columns = outputs_of(layout, band, square, 2)
                                store_inside(y, two_rows, two_columns, at, where_greater(floor, best, floor, best))
                                if len(winners):
                                    store_inside(winners, two_rows, two_columns, at, winner)
                            else:
                                z = multiply(add(sums, shift), 1 / SCALE)
                                four_rows, four_columns = outputs_of(layout, band, square, 4)
                                store_inside(y, four_rows, four_columns, at, where_greater(floor, z, floor, z))
            start = end

    return winograd_forward


@cache
def _backward_kernel(height: int, vectors: int, lanes: int) -> Callable[..., None]:
    width = vectors * lanes

    @kernel
    def winograd_backward(
        layout: Layout,
        saved: Saved,
        dz: NDArray,
        weights: NDArray,
        d_weights: NDArray,
        d_bias: NDArray,
        dx: NDArray,
        buffers: Buffers,
        kernels: NDArray,
        d_kernels: NDArray,
    ) -> None:
        # d_kernels (channels, depth) += gradients' @ images, and then images = gradients @ kernels (channels, depth).
        x, rows, slots, live, winners = saved
        _, images, gradients = buffers
        _, channels, taps = weights.shape
        depth, bands, across = taps // 9, len(layout.output_rows), len(layout.output_columns)
        kernel_columns = spaced(depth, 3)
        start = 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for strip in range(0, depth if len(dx) else 0, width):
                for channel in range(channels):
                    for left in range(strip, strip + width, lanes):
                        kernel_rows = spaced_from((slot * channels + channel) * taps + left, 3 * depth, 3, 3)
                        values = multiply(load(weights, kernel_rows, kernel_columns, lanes), 1 / SCALE)
                        store_cells(kernels, in_strips(channel, left, channels, width), from_weights(values))

            for first in range(start * bands, end * bands, layout.chunk):
                count = min(layout.chunk, end * bands - first)
                transform_images(layout, x, rows, first, count, depth, buffers, lanes)
                for i in range(count):
                    pair, band = divmod(first + i, bands)
                    for square in range(across):
                        for left in range(0, channels, lanes):
                            at = pair * dz.shape[1] + left
                            if len(winners):
                                two_rows, two_columns = outputs_of(layout, band, square, 2)
                                pooled = load_inside(dz, two_rows, two_columns, at, lanes)
                                at = live[pair] * dz.shape[1] + left
                                winner = load_inside(winners, two_rows, two_columns, at, lanes)
                                numbers = spread(_CORNER_NUMBERS, spaced(4, 4), spaced(1, 4), 1, lanes)
                                gradient = where_equal(_to_corners(winner), numbers, _to_corners(pooled), 0)
                            else:
                                four_rows, four_columns = outputs_of(layout, band, square, 4)
                                gradient = load_inside(dz, four_rows, four_columns, at, lanes)
                            accumulate(d_bias, slot * channels, left, _sum_outputs(gradient), 1)
                            store_cells(gradients, (i * across + square) * channels + left, from_outputs(gradient))
                present, coming = span_of(first, count, bands), span_of(first + count, count, bands)
                for cell in range(36):
                    fetch_rows(x, rows, share(coming, cell, 36))
                    fetch(dz, share(coming, cell, 36))
                    fetch(dx, share(present, cell, 36))
                    a = Matrix(gradients, cell * gradients.shape[1], 1, channels)
                    b, c = by_rows(images, cell, depth), by_strips(d_kernels, cell, channels, width)
                    shape = channels, count * across, depth
                    matrix_product(a, b, c, shape, first > start * bands, height, vectors, lanes)
                    if len(dx):
                        a, b, c = by_rows(gradients, cell, channels), by_strips(kernels, cell, channels, width), b
                        matrix_product(a, b, c, (count * across, channels, depth), False, height, vectors, lanes)
                if len(dx):
                    add_images(layout, dx, first, count, depth, buffers, lanes)

            for strip in range(0, depth, width):
                for channel in range(channels):
                    for left in range(strip, strip + width, lanes):
                        kernel_rows = spaced_from((slot * channels + channel) * taps + left, 3 * depth, 3, 3)
                        change = to_weights(load_cells(d_kernels, in_strips(channel, left, channels, width), lanes))
                        accumulate(d_weights, kernel_rows, kernel_columns, multiply(change, 1 / SCALE), 3)
            start = end

    return winograd_backward
