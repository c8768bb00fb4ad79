"""The product of two small matrices, as a part of other kernels. No BLAS is called, so none of its threads wake."""

from typing import Any

from hdm_kernels.contract import Host
from hdm_kernels.cpu.tiles import full, load, multiply_add, spaced, spread, store
from hdm_kernels.jit import inline

LINE = 16  # floats in a cache line


def product_tile(width: int, lanes: int, registers: int) -> tuple[int, int]:
    """Return the rows and vectors of a tile, for a result that is `width` values wide, in whole vectors."""
    vectors = 1 if width % (2 * lanes) else 2
    return min(8, registers * 3 // 4 // vectors), vectors


def pitch_of(width: int) -> int:
    """Return how far apart to lay rows of this width, so that a column does not crowd into a few sets of the cache."""
    return width + LINE if width % (4 * LINE) == 0 else width


@inline
def matrix_product(
    a: Host, a_steps: Any, b: Host, c: Host, shape: Any, adding: bool, height: int, vectors: int, lanes: int
) -> None:
    """Set `c` to a @ b, or add that to it. `shape` is (rows, depth, columns), and a[i, k] lies at (i, k) . `a_steps`.

    The work is in whole tiles of `height` rows by `vectors`, for which `a` and `c` must have room.
    The columns are the outer loop, so their strip of `b` stays in the first cache.
    """
    rows, depth, columns = shape
    a_rows, c_rows, strip = spaced(a_steps[0], height), spaced(c.shape[1], height), spaced(lanes, vectors)
    for left in range(0, columns, vectors * lanes):
        for top in range(0, rows, height):
            corner = c.reshape(-1)[top * c.shape[1] + left :]
            total = load(corner, c_rows, strip, lanes) if adding else full(0, height, vectors, lanes)
            for k in range(depth):
                column = spread(a, a_rows, top * a_steps[0] + k * a_steps[1], 1, lanes)
                total = multiply_add(column, load(b, k * b.shape[1] + left, strip, lanes), total)
            store(corner, c_rows, strip, total)
