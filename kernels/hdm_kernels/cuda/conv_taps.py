"""The kernel of the gradient of a block's weights: threads own taps, and step through the places."""

from functools import cache
from typing import Any

import numpy as np

from hdm_kernels.cuda.language import (
    ALIGNED,
    ZERO,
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
def _stage_gradient(
    threads: int, s: Slide, t: Tiling, tile: Any, first: int, count: int, dz: Floats, to: Shared, totals: Registers
) -> None:
    """Copy a tile of dz (pairs, grid, channels) as (places, the block's channels), and add it to `totals`."""
    width = to.shape[1]
    for place in range(cuda.threadIdx.x, count * t.tile_height * t.tile_width, threads):
        member, down, across = unravel(place, t.tile_height, t.tile_width)
        row, column, lowest = tile[0] + down, tile[1] + across, cuda.blockIdx.z * width
        start = (((first + member) * s.grid_height + row) * s.grid_width + column) * s.channels + lowest
        present = s.channels - lowest if row < s.grid_height and column < s.grid_width else 0
        for c in range(width):
            to[place, c] = value = dz[start + c] if c < present else ZERO
            totals[c] += value


@inline
def _add_weights(threads: int, width: int, s: Slide, t: Tiling, slot: int, totals: Shared, d_weights: Floats) -> None:
    """Sum the teams' totals for the block's part and channels, and add them to d_weights (slots, channels, taps)."""
    taps, lowest = t.part_height * t.part_width * t.part_depth, cuda.blockIdx.z * width
    part, team_size = part_corner(t, cuda.blockIdx.y), (taps + OWN - 1) // OWN
    for i in range(cuda.threadIdx.x, min(width, s.channels - lowest) * taps, threads):
        c, tap = divide(i, taps)
        inside, pixel, layer = in_window(s, t, part, tap)
        if inside:
            (j, lane), total = divide(tap, team_size), ZERO
            for team in range(divide(threads, team_size)[0]):
                total += totals[(c * OWN + j) * threads + team * team_size + lane]
            row = slot * s.channels + lowest + c
            d_weights[(row * s.window_height * s.window_width + pixel) * s.depth + layer] += total


@inline
def _add_bias(threads: int, s: Slide, slot: int, own: Registers, scratch: Shared, d_bias: Floats) -> None:
    """Sum every thread's totals for the block's channels, and add them to d_bias (slots, channels)."""
    width = len(own)
    for c in range(width):
        scratch[cuda.threadIdx.x, c] = own[c]
    cuda.syncthreads()
    for c in range(cuda.threadIdx.x, min(width, s.channels - cuda.blockIdx.z * width), threads):
        total = ZERO
        for thread in range(threads):
            total += scratch[thread, c]
        d_bias[slot * s.channels + cuda.blockIdx.z * width + c] += total


@cache
def correlate(threads: int, width: int) -> Kernel:
    floats, steps = room(threads)

    def correlate(
        s: Slide, t: Tiling, jobs: Ints, rows: Ints, x: Floats, dz: Floats, d_weights: Floats, d_bias: Floats
    ) -> None:
        # The grid is (jobs, parts, groups of channels), and dz (pairs, grid, channels). A team of threads owns all of
        # the part's taps. A small window leaves room for several teams, which take the places in turn.
        regions = cuda.shared.array(floats, np.float32)
        factors = cuda.shared.array((steps, width), np.float32, ALIGNED)
        offsets = cuda.shared.array(steps, np.int32)
        own, sums = cuda.local.array(OWN, np.int32), cuda.local.array((OWN, width), np.float32)
        bias_sums = cuda.local.array(width, np.float32)
        thread, part = cuda.threadIdx.x, part_corner(t, cuda.blockIdx.y)
        slot, first, length = job(jobs, cuda.blockIdx.x)
        taps, area = t.part_height * t.part_width * t.part_depth, t.tile_height * t.tile_width
        team_size = (taps + OWN - 1) // OWN
        teams, (team, lane) = divide(threads, team_size)[0], divide(thread, team_size)
        for j in range(OWN):
            own[j] = tap_offset(t, min(j * team_size + lane, taps - 1))
            for c in range(width):
                sums[j, c] = bias_sums[c] = ZERO
        for place in range(thread, t.members * area, threads):
            offsets[place] = place_offset(s, t, place)
        for start in range(first, first + length, t.members):
            count = min(t.members, first + length - start)
            for number in range(t.tiles):
                tile = tile_corner(t, number)
                stage(threads, s, t, tile, part, rows, start, count, x, regions)
                _stage_gradient(threads, s, t, tile, start, count, dz, factors, bias_sums)
                accumulate(sums, own, regions, offsets, factors, (team, count * area if team < teams else 0, teams))
        set_down(threads, sums, regions)
        _add_weights(threads, width, s, t, slot, regions, d_weights)
        if cuda.blockIdx.y == 0:
            _add_bias(threads, s, slot, bias_sums, factors, d_bias)

    return Kernel(correlate)
