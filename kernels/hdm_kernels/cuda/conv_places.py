"""The kernel of a block's output, and of its input's gradient: threads have places, and step through the taps."""

from functools import cache
from typing import Any

import numpy as np

from hdm_kernels.cuda.language import (
    ALIGNED,
    ZERO,
    Bytes,
    Floats,
    Ints,
    Kernel,
    Shared,
    cuda,
    divide,
    inline,
    unravel,
)
from hdm_kernels.cuda.pointwise import activated
from hdm_kernels.cuda.runs import job
from hdm_kernels.cuda.tiling import PER_THREAD, Slide, Tiling, room
from hdm_kernels.cuda.unpooling import Output, pool_of, unpooled
from hdm_kernels.cuda.windows import (
    accumulate,
    in_window,
    part_corner,
    place_offset,
    region_pixel,
    set_down,
    stage,
    tap_offset,
    tile_corner,
)


@inline
def _stage_weights(
    threads: int, s: Slide, t: Tiling, part: Any, turned: int, slot: int, weights: Floats, to: Shared
) -> None:
    """Copy a part of a node's weights as (taps, the block's channels). `turned` swaps input and output, and mirrors."""
    area, width = s.window_height * s.window_width, to.shape[1]
    for tap in range(cuda.threadIdx.x, t.part_height * t.part_width * t.part_depth, threads):
        inside, pixel, layer = in_window(s, t, part, tap)
        start = (layer * area + area - 1 - pixel) * s.channels if turned else pixel * s.depth + layer
        for c in range(width):
            channel = cuda.blockIdx.z * width + c
            at = slot * s.channels * area * s.depth + start + channel * (1 if turned else area * s.depth)
            to[tap, c] = weights[at] if inside and channel < s.channels else ZERO


@inline
def _stage_gradient(
    threads: int,
    s: Slide,
    t: Tiling,
    tile: Any,
    part: Any,
    out: Output,
    spacing: Any,
    first: int,
    count: int,
    arrays: Any,
    to: Shared,
) -> None:
    """As `stage`, for an image that is the gradient before the pool, with zeros between places `spacing` apart."""
    live, y, winners, dy = arrays
    size = t.region_height * t.region_width * t.region_depth
    for i in range(cuda.threadIdx.x, size, threads):
        inside, spaced_row, spaced_column, layer = region_pixel(s, t, tile, part, i)
        row, gap_down = divide(spaced_row if inside else 0, spacing[0])
        column, gap_across = divide(spaced_column if inside else 0, spacing[1])
        present = inside and gap_down == 0 and gap_across == 0
        start, place = pool_of(out, row, column)
        element = start + layer if present else 0
        member = 0
        while member < count:
            value = unpooled(out, first + member, live[first + member], element, place, y, winners, dy)
            to[np.uint32(member * size + i)] = value if present else ZERO
            member += 1


@inline
def _largest(t: Tiling, totals: Shared, corner: int) -> tuple[Any, Any]:
    """Return the greatest value of a pool, or a NaN, and its place in the pool."""
    best, winner = totals[np.uint32(corner)], 0
    for row in range(t.pool_height):
        for column in range(t.pool_width):
            value = totals[np.uint32(corner + row * t.tile_width + column)]
            if value > best or value != value:
                best, winner = value, row * t.pool_width + column
    return best, winner


@inline
def _cell(s: Slide, t: Tiling, tile: Any, first: int, number: int) -> tuple[Any, Any, Any]:
    """Return whether one of a block's pools is in the output, its first place in the block, and its row of channels."""
    high, wide = divide(t.tile_height, t.pool_height)[0], divide(t.tile_width, t.pool_width)[0]
    height, width = divide(s.grid_height, t.pool_height)[0], divide(s.grid_width, t.pool_width)[0]
    member, down, across = unravel(number, high, wide)
    row, column = divide(tile[0], t.pool_height)[0] + down, divide(tile[1], t.pool_width)[0] + across
    corner = (member * t.tile_height + down * t.pool_height) * t.tile_width + across * t.pool_width
    return row < height and column < width, corner, (((first + member) * height + row) * width + column) * s.channels


@inline
def _finish(
    threads: int,
    width: int,
    s: Slide,
    t: Tiling,
    turned: int,
    activation: int,
    jobs: Ints,
    totals: Shared,
    bias: Floats,
    y: Floats,
    winners: Bytes,
) -> None:
    """Pool the block's totals, add the bias and activate. A thread takes all the block's channels of one pool."""
    tile = tile_corner(t, cuda.blockIdx.y)
    slot, first, count = job(jobs, cuda.blockIdx.x)
    area, lowest = t.pool_height * t.pool_width, cuda.blockIdx.z * width
    for number in range(cuda.threadIdx.x, divide(count * t.tile_height * t.tile_width, area)[0], threads):
        inside, corner, out = _cell(s, t, tile, first, number)
        for channel in range(lowest, min(lowest + width, s.channels) if inside else 0):
            best, winner = _largest(t, totals, (channel - lowest) * PER_THREAD * threads + corner)
            y[out + channel] = best if turned else activated(activation, best + bias[slot * s.channels + channel])
            if area > 1:
                winners[out + channel] = winner


@cache
def convolve(threads: int, width: int) -> Kernel:
    floats, steps = room(threads)

    def convolve(
        s: Slide,
        t: Tiling,
        jobs: Ints,
        out: Output,
        spacing_down: int,
        spacing_across: int,
        rows: Ints,
        x: Floats,
        weights: Floats,
        bias: Floats,
        y: Floats,
        winners: Bytes,
        result: Floats,
    ) -> None:
        # The grid is (jobs, tiles, groups of channels), and the result (pairs, pools, channels). Neighbouring threads
        # have neighbouring places, and all read the same weights. The sums then meet in shared memory, for any pool.
        # Forward, the spacing is 0 and y is not read. Backward, it is the block's stride, rows are the live pairs, x is
        # dy, and y and winners are those of the forward pass.
        regions = cuda.shared.array(floats, np.float32)
        factors = cuda.shared.array((steps, width), np.float32, ALIGNED)
        offsets = cuda.shared.array(steps, np.int32)
        origins = cuda.local.array(PER_THREAD, np.int32)
        sums = cuda.local.array((PER_THREAD, width), np.float32)
        thread = cuda.threadIdx.x
        turned = spacing_down > 0
        tile = tile_corner(t, cuda.blockIdx.y)
        slot, first, count = job(jobs, cuda.blockIdx.x)
        places = count * t.tile_height * t.tile_width
        taps = t.part_height * t.part_width * t.part_depth
        for j in range(PER_THREAD):
            origins[j] = place_offset(s, t, min(j * threads + thread, places - 1))
            for c in range(width):
                sums[j, c] = ZERO
        for tap in range(thread, taps, threads):
            offsets[tap] = tap_offset(t, tap)
        for number in range(t.parts):
            part = part_corner(t, number)
            if turned:
                spacing = spacing_down, spacing_across
                _stage_gradient(threads, s, t, tile, part, out, spacing, first, count, (rows, y, winners, x), regions)
            else:
                stage(threads, s, t, tile, part, rows, first, count, x, regions)
            _stage_weights(threads, s, t, part, turned, slot, weights, factors)
            accumulate(sums, origins, regions, offsets, factors, (0, taps if thread < places else 0, 1))
        set_down(threads, sums, regions)
        _finish(threads, width, s, t, turned, out.activation, jobs, regions, bias, result, winners)

    return Kernel(convolve)
