"""The two steps of bilinear sampling, on tiles."""

from typing import Any

from hdm_kernels.cpu.tiles import multiply_add, subtract, truncate, where_greater
from hdm_kernels.jit import inline


@inline
def cell(place: Any, length: int) -> Any:
    """Return the pixel at or before each place on a line, and the way to the next. Any value lands inside, NaN too."""
    place = where_greater(place, 0, place, 0)
    place = where_greater(length - 1, place, place, length - 1)
    last = max(0, length - 2)
    pixel = truncate(where_greater(last, place, place, last))
    return pixel, subtract(place, pixel)


@inline
def between(start: Any, end: Any, way: Any) -> Any:
    return multiply_add(subtract(end, start), way, start)
