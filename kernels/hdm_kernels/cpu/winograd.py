"""The transforms of Winograd's F(4x4, 3x3), which takes 36 multiplications for a square of 16 outputs, and not 144.

With d the 6x6 pixels under a square and g the kernel, the outputs are A'[(G g G') * (B' d B)]A. Each of the 36 places
of a transformed square is a cell. Padding is never stored: what lies outside an image reads as zero and is not written.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Index
from hdm_kernels.cpu.matrices import Matrix, new_rows
from hdm_kernels.cpu.tiles import (
    accumulate,
    accumulate_inside,
    entries,
    linear_map,
    load,
    load_inside,
    spaced,
    spaced_from,
    store,
    where_greater,
)
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline

# Interpolation at 0, 1, -1, 2, -2 and infinity. G is multiplied up to whole numbers, and `SCALE` is divided out last,
# so that small whole numbers give exact sums, in which equal outputs stay equal.
_B = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
).T
_G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]])
_A = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]).T
SCALE = 24 * 24

# Each map is followed by its transpose. Pixels are transformed in two steps, down and across.
_ONE = np.eye(1)
from_weights, to_weights = linear_map(_G), linear_map(_G.T)
to_outputs, from_outputs = linear_map(_A.T), linear_map(_A)
_from_pixels_down, _to_pixels_down = linear_map(_B.T, _ONE), linear_map(_B, _ONE)
_from_pixels_across, _to_pixels_across = linear_map(_ONE, _B.T), linear_map(_ONE, _B)

_OUTSIDE = -(2**40)  # an offset that stays negative when another is added
_CHUNK = 24  # squares that are transformed at a time: whole tiles of 6 or 8 rows


class Layout(NamedTuple):
    """An image cut into bands, each a row of squares. An offset is negative where it lies outside the image."""

    input_rows: Index  # (bands, 6) offsets
    output_rows: Index  # (bands, 4) offsets; 2 under a pool
    output_columns: Index  # (squares in a band, 4) offsets; 2 under a pool
    line: int  # values in a row of the input
    margin: int  # values of padding before it
    chunk: int  # bands that are transformed at a time

    @classmethod
    def of(cls, block: Block) -> "Layout":
        height, width, depth = block.window.image
        top, left = block.window.padding
        out_height, out_width, channels = block.output
        side = 4 // block.pool[0]
        rows, columns = np.arange(0, out_height, side), np.arange(0, out_width, side)
        return cls(
            input_rows=_offsets(rows * block.pool[0] - top, 6, height, width * depth),
            output_rows=_offsets(rows, side, out_height, out_width * channels),
            output_columns=_offsets(columns, side, out_width, channels),
            line=width * depth,
            margin=left * depth,
            chunk=-(-_CHUNK // len(columns)),
        )


def _offsets(firsts: Index, side: int, length: int, step: int) -> Index:
    """Return the offsets of `side` pixels from each of `firsts` on, along an axis of this length and step."""
    pixels = firsts[:, None] + np.arange(side)
    return np.where((pixels >= 0) & (pixels < length), pixels * step, _OUTSIDE)


class Buffers(NamedTuple):
    strip: NDArray  # (6, padded line) one band of the input, transformed down its columns alone
    images: NDArray  # (36, squares x depth)
    products: NDArray  # (36, squares x channels)

    @classmethod
    def of(cls, layout: Layout, depth: int, channels: int) -> "Buffers":
        across = len(layout.output_columns)
        padded_line = max(layout.margin + layout.line, (4 * across + 2) * depth)
        squares = layout.chunk * across
        return cls(new_rows(6, padded_line), new_rows(36, squares * depth), new_rows(36, squares * channels))


@inline
def by_rows(cells: NDArray, cell: int, columns: int) -> Matrix:
    """Return one cell's matrix, which lies row by row."""
    return Matrix(cells, cell * cells.shape[1], columns, 1)


@inline
def by_strips(cells: NDArray, cell: int, rows: int, width: int) -> Matrix:
    """Return one cell's matrix, which lies strip by strip, in the order that a product reads it."""
    return Matrix(cells, cell * cells.shape[1], width, rows)


@inline
def in_strips(row: int, column: int, rows: int, width: int) -> int:
    """Return where an entry of such a matrix lies."""
    return (column // width * rows + row) * width + column % width


@inline
def store_cells(cells: NDArray, place: int, tile: Any) -> None:
    store(cells, spaced_from(place, 6 * cells.shape[1], 6, 6), spaced(cells.shape[1], 6), tile)


@inline
def load_cells(cells: NDArray, place: int, lanes: int) -> Any:
    return load(cells, spaced_from(place, 6 * cells.shape[1], 6, 6), spaced(cells.shape[1], 6), lanes)


@inline
def transform_images(
    layout: Layout, x: NDArray, rows: Index, first: int, count: int, depth: int, buffers: Buffers, lanes: int
) -> None:
    """x -> strip -> images, for `count` bands. Neighbouring squares share the first step for their common columns."""
    strip, images, _ = buffers
    across, pixels, cells = len(layout.output_columns), spaced(depth, 6), spaced(images.shape[1], 6)
    strip.fill(0)
    for i in range(count):
        pair, band = divmod(first + i, len(layout.input_rows))
        lines, image = entries(layout.input_rows, 6 * band, 6), rows[pair] * x.shape[1]
        for left in range(0, layout.line, lanes):
            column = _from_pixels_down(load_inside(x, lines, 0, image + left, lanes))
            store(strip, spaced(strip.shape[1], 6), layout.margin + left, column)
        for square in range(across):
            for row in range(6):
                source = row * strip.shape[1] + 4 * square * depth
                target = 6 * row * images.shape[1] + (i * across + square) * depth
                for left in range(0, depth, lanes):
                    store(images, target + left, cells, _from_pixels_across(load(strip, source + left, pixels, lanes)))


@inline
def add_images(layout: Layout, dx: NDArray, first: int, count: int, depth: int, buffers: Buffers, lanes: int) -> None:
    """images -> strip -> dx: the transpose of `transform_images`."""
    strip, images, _ = buffers
    across, pixels, cells = len(layout.output_columns), spaced(depth, 6), spaced(images.shape[1], 6)
    for i in range(count):
        pair, band = divmod(first + i, len(layout.input_rows))
        if band == 0:  # only now, so that the image is in cache for its bands
            dx[pair].fill(0)
        strip.fill(0)
        for square in range(across):
            for row in range(6):
                source = 6 * row * images.shape[1] + (i * across + square) * depth
                target = row * strip.shape[1] + 4 * square * depth
                for left in range(0, depth, lanes):
                    values = _to_pixels_across(load(images, source + left, cells, lanes))
                    accumulate(strip, target + left, pixels, values, 1)
        lines = entries(layout.input_rows, 6 * band, 6)
        for left in range(0, layout.line, lanes):
            column = _to_pixels_down(load(strip, spaced(strip.shape[1], 6), layout.margin + left, lanes))
            accumulate_inside(dx, lines, 0, pair * dx.shape[1] + left, column)


@inline
def best_of_four(first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Return the maximum of four tiles, and which had it; the first of equals wins."""
    top, bottom = where_greater(first, second, first, second), where_greater(third, fourth, third, fourth)
    winner = where_greater(bottom, top, where_greater(fourth, third, 3, 2), where_greater(second, first, 1, 0))
    return where_greater(top, bottom, top, bottom), winner


@inline
def outputs_of(layout: Layout, band: int, square: int, side: int) -> Any:
    return entries(layout.output_rows, side * band, side), entries(layout.output_columns, side * square, side)
