"""The product of two small matrices, as a part of other kernels. No BLAS is called, so none of its threads wake."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.cpu.memory import LINE_FLOATS, arena
from hdm_kernels.cpu.tiles import full, load, multiply_add, spaced, spaced_from, spread, store
from hdm_kernels.jit import inline


class Matrix(NamedTuple):
    """Entry (i, j) lies at the flat offset `start + i * down + j * across`.

    Where a matrix is read or written by vectors, that holds for the first column of each strip of a tile's width, and
    the strip's other columns follow it. So the matrix may lie row by row, or strip by strip.
    """

    values: NDArray
    start: int
    down: int
    across: int


def product_tile(width: int, lanes: int, registers: int) -> tuple[int, int]:
    """Return the rows and vectors of a tile, for a result that is `width` values wide, in whole vectors."""
    vectors = 1 if width % (2 * lanes) else 2
    return min(8, registers * 3 // 4 // vectors), vectors


def row_pitch(columns: int) -> int:
    """Return room for a row as an odd number of cache lines, so that neighbouring rows do not evict each other."""
    return (-(-columns // LINE_FLOATS) | 1) * LINE_FLOATS


def new_rows(rows: int, columns: int) -> NDArray:
    return arena.empty((rows, row_pitch(columns)), np.float32)


@inline
def matrix_product(
    a: Matrix, b: Matrix, c: Matrix, shape: tuple[int, int, int], adding: bool, height: int, vectors: int, lanes: int
) -> None:
    """Set `c` to a @ b, or add that to it, in tiles of `height` rows by `vectors`. `shape` is (rows, depth, columns).

    `b` and `c` must have room for whole strips. Those are the outer loop, so one of `b` stays in the first cache.
    """
    rows, depth, columns = shape
    strip = spaced(lanes, vectors)
    for left in range(0, columns, vectors * lanes):
        for top in range(0, rows, height):
            sources = spaced_from(a.start + top * a.down, a.down, height, rows - top)
            targets = spaced_from(c.start + top * c.down + left * c.across, c.down, height, rows - top)
            total = load(c.values, targets, strip, lanes) if adding else full(0, height, vectors, lanes)
            for k in range(depth):
                column = spread(a.values, sources, k * a.across, 1, lanes)
                row = load(b.values, b.start + k * b.down + left * b.across, strip, lanes)
                total = multiply_add(column, row, total)
            store(c.values, targets, strip, total)
