"""What the two kernels that slide a window share: one sums over its taps, and the other over its places.

`tiling` has the terms. A tap of a place lies in the staged regions at the sum of the tap's offset and the place's, so
both have the same inner loop, with the roles of the two swapped.
"""

from typing import Any

import numpy as np

from hdm_kernels.cuda.language import ZERO, Floats, Ints, Registers, Shared, cuda, divide, inline, unravel
from hdm_kernels.cuda.tiling import PER_THREAD, Slide, Tiling


@inline
def tile_corner(t: Tiling, tile: int) -> tuple[Any, Any]:
    down, across = divide(tile, t.tiles_across)
    return down * t.tile_height, across * t.tile_width


@inline
def part_corner(t: Tiling, part: int) -> tuple[Any, Any, Any]:
    down, across, deep = unravel(part, t.parts_across, t.parts_deep)
    return down * t.part_height, across * t.part_width, deep * t.part_depth


@inline
def place_offset(s: Slide, t: Tiling, place: int) -> Any:
    member, row, column = unravel(place, t.tile_height, t.tile_width)
    line = member * t.region_height + row * s.stride_down
    return (line * t.region_width + column * s.stride_across) * t.region_depth


@inline
def tap_offset(t: Tiling, tap: int) -> Any:
    row, column, layer = unravel(tap, t.part_width, t.part_depth)
    return (row * t.region_width + column) * t.region_depth + layer


@inline
def in_window(s: Slide, t: Tiling, part: Any, tap: int) -> tuple[Any, Any, Any]:
    """Return whether a tap of the part at this corner is one of the window's, and its pixel and layer there."""
    down, across, deep = unravel(tap, t.part_width, t.part_depth)
    row, column, layer = part[0] + down, part[1] + across, part[2] + deep
    return row < s.window_height and column < s.window_width and layer < s.depth, row * s.window_width + column, layer


@inline
def region_pixel(s: Slide, t: Tiling, tile: Any, part: Any, i: int) -> tuple[Any, Any, Any, Any]:
    """Return whether an element of a region is inside the image, and its row, column and layer there."""
    down, across, deep = unravel(i, t.region_width, t.region_depth)
    row = tile[0] * s.stride_down + part[0] - s.top + down
    column = tile[1] * s.stride_across + part[1] - s.left + across
    layer = part[2] + deep
    return 0 <= row < s.height and 0 <= column < s.width and layer < s.depth, row, column, layer


@inline
def stage(
    threads: int, s: Slide, t: Tiling, tile: Any, part: Any, rows: Ints, first: int, count: int, x: Floats, to: Shared
) -> None:
    """Copy the regions of `count` pairs, with zeros outside the image. Neighbouring threads read along its rows."""
    size = t.region_height * t.region_width * t.region_depth
    image = s.height * s.width * s.depth
    for i in range(cuda.threadIdx.x, size, threads):
        inside, row, column, layer = region_pixel(s, t, tile, part, i)
        source = (row * s.width + column) * s.depth + layer if inside else 0
        member = 0
        while member < count:
            value = x[rows[first + member] * image + source]
            to[np.uint32(member * size + i)] = value if inside else ZERO
            member += 1


@inline
def accumulate(
    sums: Registers, origins: Registers, regions: Shared, offsets: Shared, factors: Shared, steps: tuple[int, int, int]
) -> None:
    """Wait for what is staged, take the range of `steps` through it, and wait until it may be replaced.

    `origins` are the offsets of the thread's places or taps, and `offsets` those of the steps.
    """
    step, end, stride = np.uint32(steps[0]), np.uint32(steps[1]), np.uint32(steps[2])
    cuda.syncthreads()
    while step < end:
        for j in range(PER_THREAD):
            value = regions[np.uint32(origins[j] + offsets[step])]
            for c in range(sums.shape[1]):
                sums[j, c] += value * factors[step, c]
        step = np.uint32(step + stride)
    cuda.syncthreads()


@inline
def set_down(threads: int, sums: Registers, totals: Shared) -> None:
    """Write every thread's sums as (channels, PER_THREAD, threads), and wait for them."""
    for j in range(PER_THREAD):
        for c in range(sums.shape[1]):
            totals[(c * PER_THREAD + j) * threads + cuda.threadIdx.x] = sums[j, c]
    cuda.syncthreads()
