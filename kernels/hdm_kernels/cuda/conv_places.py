"""The kernel of a block's output, and of its input's gradient: threads own places, and step through the taps."""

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
from hdm_kernels.cuda.tiling import OWN, Slide, Tiling, room
from hdm_kernels.cuda.windows import (
    accumulate,
    in_window,
    part_corner,
    place_offset,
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
    tile, (slot, first, count) = tile_corner(t, cuda.blockIdx.y), job(jobs, cuda.blockIdx.x)
    area, lowest = t.pool_height * t.pool_width, cuda.blockIdx.z * width
    for number in range(cuda.threadIdx.x, divide(count * t.tile_height * t.tile_width, area)[0], threads):
        inside, corner, out = _cell(s, t, tile, first, number)
        for channel in range(lowest, min(lowest + width, s.channels) if inside else 0):
            best, winner = _largest(t, totals, (channel - lowest) * OWN * threads + corner)
            y[out + channel] = best if turned else activated(activation, best + bias[slot * s.channels + channel])
            if area > 1:
                winners[out + channel] = winner


@cache
def convolve(threads: int, width: int) -> Kernel:
    floats, steps = room(threads)

    def convolve(
        s: Slide,
        t: Tiling,
        turned: int,
        activation: int,
        jobs: Ints,
        rows: Ints,
        x: Floats,
        weights: Floats,
        bias: Floats,
        y: Floats,
        winners: Bytes,
    ) -> None:
        # The grid is (jobs, tiles, groups of channels), and y (pairs, pools, channels). Neighbouring threads own
        # neighbouring places, and all read the same weights. The sums then meet in shared memory, for any pool.
        regions = cuda.shared.array(floats, np.float32)
        factors = cuda.shared.array((steps, width), np.float32, ALIGNED)
        offsets = cuda.shared.array(steps, np.int32)
        own, sums = cuda.local.array(OWN, np.int32), cuda.local.array((OWN, width), np.float32)
        thread, tile = cuda.threadIdx.x, tile_corner(t, cuda.blockIdx.y)
        slot, first, count = job(jobs, cuda.blockIdx.x)
        places, taps = count * t.tile_height * t.tile_width, t.part_height * t.part_width * t.part_depth
        for j in range(OWN):
            own[j] = place_offset(s, t, min(j * threads + thread, places - 1))
            for c in range(width):
                sums[j, c] = ZERO
        for tap in range(thread, taps, threads):
            offsets[tap] = tap_offset(t, tap)
        for number in range(t.parts):
            part = part_corner(t, number)
            stage(threads, s, t, tile, part, rows, first, count, x, regions)
            _stage_weights(threads, s, t, part, turned, slot, weights, factors)
            accumulate(sums, own, regions, offsets, factors, (0, taps if thread < places else 0, 1))
        set_down(threads, sums, regions)
        _finish(threads, width, s, t, turned, activation, jobs, regions, bias, y, winners)

    return Kernel(convolve)
