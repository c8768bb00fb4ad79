"""The gradient before a block's pool and activation.

It is mostly zeros, so it is never stored: both backward kernels work it out from dy as they stage it.
"""

from typing import Any, NamedTuple

from hdm_kernels.cuda.language import ZERO, Bytes, Floats, divide, inline
from hdm_kernels.cuda.pointwise import CODES, slope
from hdm_kernels.geometry import Block


class Output(NamedTuple):
    """The shape of a block's output, and the pool and activation that made it."""

    height: int
    width: int
    channels: int
    pool_height: int
    pool_width: int
    activation: int

    @classmethod
    def of(cls, block: Block) -> "Output":
        return cls(*block.output, *block.pool, CODES[block.activation])


@inline
def pool_of(out: Output, row: int, column: int) -> tuple[Any, Any]:
    """Return where the pool over a place of the window begins in a row of output, and the place's number in it."""
    down, pool_row = divide(row, out.pool_height)
    across, pool_column = divide(column, out.pool_width)
    return (down * out.width + across) * out.channels, pool_row * out.pool_width + pool_column


@inline
def unpooled(
    out: Output, number: int, pair: int, element: int, place: int, y: Floats, winners: Bytes, dy: Floats
) -> Any:
    """Return the gradient at one place of a pool. The live pair has row `number` of dy, and row `pair` of y."""
    size = out.height * out.width * out.channels
    gradient = dy[number * size + element] * slope(out.activation, y[pair * size + element])
    won = out.pool_height * out.pool_width == 1 or winners[pair * size + element] == place
    return gradient if won else ZERO
