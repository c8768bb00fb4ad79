"""How a convolution is cut up to fit a block's registers and shared memory.

A block works on a *tile* of the window's places, in the images of several pairs at once, its *members*. It takes the
window a *part* at a time. The *region* of each image that a part covers over a tile is staged in shared memory.
All these sizes are arguments, so one compiled kernel serves every shape.
"""

from collections.abc import Iterator
from functools import cache
from itertools import product
from math import prod
from typing import NamedTuple

from hdm_kernels.cuda.gpu import pieces
from hdm_kernels.geometry import Window

PER_THREAD = 4
"""A thread has this many places, or taps, times up to `WIDEST` channels of sums in its registers."""
WIDEST = 8

_MOST_MEMBERS, _MOST_PLACES = 64, 8192  # a node seldom has more pairs than that, or than have so many places
_SECTOR = 8  # floats that memory delivers together, so each row of a region costs about so many more
_STEP, _PIXEL, _COPY, _BARRIER = 40, 40, 8, 200  # rough counts of a thread's instructions


class Slide(NamedTuple):
    """A window on an image (height, width, depth), and the output (grid_height, grid_width, channels)."""

    height: int
    width: int
    depth: int
    window_height: int
    window_width: int
    stride_down: int
    stride_across: int
    top: int  # the padding, which may be negative
    left: int
    grid_height: int
    grid_width: int
    channels: int

    @classmethod
    def of(cls, window: Window, grid: tuple[int, int], channels: int) -> "Slide":
        return cls(*window.image, *window.size, *window.stride, *window.padding, *grid, channels)


class Tiling(NamedTuple):
    members: int
    pool_height: int
    pool_width: int
    tile_height: int  # a whole number of pools
    tile_width: int
    tiles_across: int
    tiles: int
    part_height: int
    part_width: int
    part_depth: int
    parts_across: int
    parts_deep: int
    parts: int
    region_height: int
    region_width: int
    region_depth: int  # odd, so that neighbouring pixels lie in different banks


def room(threads: int) -> tuple[int, int]:
    """Return how many floats the regions may take, and how many steps of the inner loop can be staged."""
    return threads * PER_THREAD * WIDEST, threads * 3 // 2


def channel_width(channels: int) -> int:
    """Return how many channels a block takes: the number that wastes least."""
    return min((WIDEST, 6), key=lambda width: pieces(channels, width) * (width + 2))


@cache
def plan(slide: Slide, pool: tuple[int, int], threads: int, for_weights: bool) -> Tiling:
    """Return the cheapest tiling. A thread has places and steps through taps or, `for_weights`, the reverse."""

    def cost(t: Tiling) -> float:
        taps, places = t.part_height * t.part_width * t.part_depth, t.members * t.tile_height * t.tile_width
        steps = pieces(places, threads // pieces(taps, PER_THREAD)) if for_weights else taps
        read = t.region_height * (t.region_width * t.region_depth + _SECTOR)
        staging = pieces(read, threads) * (_PIXEL + _COPY * t.members)
        return t.tiles * t.parts * (_STEP * steps + staging + _BARRIER) / t.members

    best = min(_tilings(slide, pool, threads, for_weights), key=cost, default=None)
    if best is None:
        raise ValueError(
            f"a pool of {pool} after a stride of {slide.stride_down, slide.stride_across} is too large for "
            f"backend='cuda': it may span {room(threads)[0]:,} pixels of the input"
        )
    return best


def _tilings(s: Slide, pool: tuple[int, int], threads: int, for_weights: bool) -> Iterator[Tiling]:
    floats, steps = room(threads)
    most_places, most_taps = (steps, threads * PER_THREAD) if for_weights else (threads * PER_THREAD, steps)
    most_members = min(_MOST_MEMBERS, pieces(_MOST_PLACES, s.grid_height * s.grid_width))
    parts = [
        *((s.window_height, s.window_width, depth) for depth in _shares(s.depth)),
        *((height, s.window_width, 1) for height in _shares(s.window_height)),
        *((1, width, 1) for width in _shares(s.window_width)),
    ]
    heights = [pool[0] * cells for cells in _shares(s.grid_height // pool[0])]
    widths = [pool[1] * cells for cells in _shares(s.grid_width // pool[1])]
    for part, height, width in product((part for part in parts if prod(part) <= most_taps), heights, widths):
        region = (height - 1) * s.stride_down + part[0], (width - 1) * s.stride_across + part[1], part[2] | 1
        if members := min(most_members, most_places // (height * width), floats // prod(region)):
            down, across = pieces(s.grid_height, height), pieces(s.grid_width, width)
            high, wide, deep = map(pieces, (s.window_height, s.window_width, s.depth), part)
            tiles = height, width, across, down * across
            yield Tiling._make([members, *pool, *tiles, *part, wide, deep, high * wide * deep, *region])


def _shares(length: int) -> list[int]:
    """Return the sizes that cut a length into near-equal pieces, from the largest."""
    return sorted({pieces(length, count) for count in range(1, length + 1)}, reverse=True)
