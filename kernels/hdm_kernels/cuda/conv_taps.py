"""The kernel of the gradient of a block's weights: threads have taps, and step through the places."""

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
    Registers,
    Shared,
    cuda,
    divide,
    inline,
    unravel,
)
from hdm_kernels.cuda.runs import job
from hdm_kernels.cuda.tiling import PER_THREAD, Slide, Tiling, room
from hdm_kernels.cuda.unpooling import Output, pool_of, unpooled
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
def _stage_gradient(
    threads: int,
    s: Slide,
    t: Tiling,
    tile: Any,
    out: Output,
    first: int,
    count: int,
    arrays: Any,
    to: Shared,
    totals: Registers,
) -> None:
    """Stage a tile of the gradient before the pool as (places, the block's channels), and add it to `totals`."""
    live, y, winners, dy = arrays
    width = to.shape[1]
    lowest = cuda.blockIdx.z * width
    for number in range(cuda.threadIdx.x, count * t.tile_height * t.tile_width, threads):
        member, down, across = unravel(number, t.tile_height, t.tile_width)
        row, column = tile[0] + down, tile[1] + across
        start, place = pool_of(out, row, column)
        pair = live[first + member]
        present = s.channels - lowest if row < s.grid_height and column < s.grid_width else 0
        for c in range(width):
            value = ZERO
            if c < present:
                value = unpooled(out, first + member, pair, start + lowest + c, place, y, winners, dy)
            to[number, c] = value
            totals[c] += value


@inline
def _write_weights(threads: int, width: int, s: Slide, t: Tiling, totals: Shared, d_weights: Floats) -> None:
    """Sum the teams' totals for the block's part and channels, into d_weights (jobs, channels, taps)."""
    taps, lowest = t.part_height * t.part_width * t.part_depth, cuda.blockIdx.z * width
    part, team_size = part_corner(t, cuda.blockIdx.y), (taps + PER_THREAD - 1) // PER_THREAD
    for i in range(cuda.threadIdx.x, min(width, s.channels - lowest) * taps, threads):
        c, tap = divide(i, taps)
        inside, pixel, layer = in_window(s, t, part, tap)
        if inside:
            j, lane = divide(tap, team_size)
            total = ZERO
            for team in range(divide(threads, team_size)[0]):
                total += totals[(c * PER_THREAD + j) * threads + team * team_size + lane]
            row = cuda.blockIdx.x * s.channels + lowest + c
            d_weights[(row * s.window_height * s.window_width + pixel) * s.depth + layer] = total


@inline
def _write_bias(threads: int, s: Slide, sums: Registers, scratch: Shared, d_bias: Floats) -> None:
    """Sum every thread's totals for the block's channels, into d_bias (jobs, channels)."""
    width = len(sums)
    for c in range(width):
        scratch[cuda.threadIdx.x, c] = sums[c]
    cuda.syncthreads()
    for c in range(cuda.threadIdx.x, min(width, s.channels - cuda.blockIdx.z * width), threads):
        total = ZERO
        for thread in range(threads):
            total += scratch[thread, c]
        d_bias[cuda.blockIdx.x * s.channels + cuda.blockIdx.z * width + c] = total


@cache
def correlate(threads: int, width: int) -> Kernel:
    floats, steps = room(threads)

    def correlate(
        s: Slide,
        t: Tiling,
        jobs: Ints,
        out: Output,
        live: Ints,
        rows: Ints,
        x: Floats,
        y: Floats,
        winners: Bytes,
        dy: Floats,
        d_weights: Floats,
        d_bias: Floats,
    ) -> None:
        # The grid is (jobs, parts, groups of channels), and rows has the input row of each live pair. A team of threads
        # has all of the part's taps. A small window leaves room for several teams, which take the places in turn.
        regions = cuda.shared.array(floats, np.float32)
        factors = cuda.shared.array((steps, width), np.float32, ALIGNED)
        offsets = cuda.shared.array(steps, np.int32)
        origins = cuda.local.array(PER_THREAD, np.int32)
        sums = cuda.local.array((PER_THREAD, width), np.float32)
        bias_sums = cuda.local.array(width, np.float32)
        thread = cuda.threadIdx.x
        part = part_corner(t, cuda.blockIdx.y)
        _, first, length = job(jobs, cuda.blockIdx.x)
        taps = t.part_height * t.part_width * t.part_depth
        area = t.tile_height * t.tile_width
        team_size = (taps + PER_THREAD - 1) // PER_THREAD
        teams = divide(threads, team_size)[0]
        team, lane = divide(thread, team_size)
        for j in range(PER_THREAD):
            origins[j] = tap_offset(t, min(j * team_size + lane, taps - 1))
            for c in range(width):
                sums[j, c] = bias_sums[c] = ZERO
        for place in range(thread, t.members * area, threads):
            offsets[place] = place_offset(s, t, place)
        for start in range(first, first + length, t.members):
            count = min(t.members, first + length - start)
            for number in range(t.tiles):
                tile = tile_corner(t, number)
                stage(threads, s, t, tile, part, rows, start, count, x, regions)
                _stage_gradient(threads, s, t, tile, out, start, count, (live, y, winners, dy), factors, bias_sums)
                accumulate(sums, origins, regions, offsets, factors, (team, count * area if team < teams else 0, teams))
        set_down(threads, sums, regions)
        _write_weights(threads, width, s, t, regions, d_weights)
        if cuda.blockIdx.y == 0:
            _write_bias(threads, s, bias_sums, factors, d_bias)

    return Kernel(correlate)
