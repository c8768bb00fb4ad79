"""The ternary convolution, by additions and subtractions alone.

Each channel adds its own few taps, so lanes cannot run over channels. They run over bands, where a term is one load.
"""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from hdm_kernels.contract import Array, Backward, Host, Index
from hdm_kernels.cpu import pointwise
from hdm_kernels.cpu.bands import Bands, back_to_front, to_planes
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import accumulate, add, full, load, offsets, spaced, store, subtract, transpose, where_greater
from hdm_kernels.cpu.windows import crop, locate, pad, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

_HEIGHT = 8  # windows summed side by side, to hide the latency of an addition


class Packed(NamedTuple):
    block: Block
    bands: Bands
    taps: Index  # (slots, channels, terms) offsets in the planes: those to add, then those to subtract
    ends: Host  # (slots, channels, 2) where each of the two kinds ends


def pack_ternary(cpu: Processor, block: Block, terms: Host) -> Packed:
    bands, kinds = Bands.of(block, cpu.lanes), np.select([terms > 0, terms < 0], [0, 1], 2)
    terms = np.take_along_axis(terms.astype(np.int64), np.argsort(kinds, axis=2, kind="stable"), axis=2)
    ends = np.stack([(kinds == 0).sum(axis=2), (kinds < 2).sum(axis=2)], axis=2).astype(np.uint64)
    return Packed(block, bands, bands.taps[np.abs(terms) - 1], ends)


def ternary(cpu: Processor, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, Backward]:
    block, bands, taps, ends = packed
    forward_kernel, backward_kernel = _kernels(cpu.lanes)
    planes, strip = (cpu.empty((size + cpu.lanes) * cpu.lanes) for size in (bands.size, prod(block.output[1:])))
    common = bands.starts, bands.size, bands.windows, taps, ends, planes, strip
    y = cpu.empty(len(rows), prod(block.output))
    forward_kernel(pad(cpu, block.window, x), rows, slots, *common, pointwise.floor(block.activation), y)
    pointwise.squash(block.activation, y)

    def backward(dy: Array, live: Index) -> Array:
        dx = cpu.zeros(len(live), prod(block.window.padded))
        backward_kernel(pointwise.activation_backward(block.activation, y, dy, live), slots[live], *common, dx)
        return crop(cpu, block.window, dx)

    return y, backward


@cache
def _kernels(lanes: int) -> tuple[Callable[..., None], Callable[..., None]]:
    @kernel
    def ternary_forward(  # fmt: skip
        x: Host, rows: Index, slots: Index, starts: Index, size: int, windows: Index, taps: Index, ends: Host,
        planes: Host, strip: Host, floor: float, y: Host,
    ) -> None:  # fmt: skip
        # planes (size, lanes) -> strip (output width, channels, lanes) -> y
        channels, outputs = taps.shape[1], y.shape[1] // len(starts)
        cells, sources, sinks = np.arange(len(windows)) * channels * lanes, np.empty(lanes, np.int64), np.empty(lanes, np.int64)
        start = 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for first in range(start * len(starts), end * len(starts), lanes):
                count = min(lanes, end * len(starts) - first)
                locate(sources[:count], rows, x.shape[1], starts, first)
                to_planes(x, sources[:count], size, planes, lanes)
                for top in range(0, len(windows), _HEIGHT):
                    corners, places = offsets(windows, top, _HEIGHT), offsets(cells, top, _HEIGHT)
                    for channel in range(channels):
                        total = full(0, _HEIGHT, 1, lanes)
                        for term in range(ends[slot, channel, 0]):
                            total = add(total, load(planes, corners, taps[slot, channel, term], lanes))
                        for term in range(ends[slot, channel, 0], ends[slot, channel, 1]):
                            total = subtract(total, load(planes, corners, taps[slot, channel, term], lanes))
                        store(strip, places, channel * lanes, where_greater(floor, total, floor, total))
                for lane in range(lanes):
                    sinks[lane] = (first + min(lane, count - 1)) * outputs
                targets = offsets(sinks, 0, lanes)
                for output in back_to_front(outputs, lanes):
                    store(y, targets, output, transpose(load(strip, spaced(lanes, lanes), output * lanes, lanes)))
            start = end

    @kernel
    def ternary_backward(  # fmt: skip
        dz: Host, slots: Index, starts: Index, size: int, windows: Index, taps: Index, ends: Host,
        planes: Host, strip: Host, dx: Host,
    ) -> None:  # fmt: skip
        # The same way back: dz -> strip -> planes -> dx, where neighbouring bands overlap and are added.
        channels, outputs, own_rows = taps.shape[1], dz.shape[1] // len(starts), np.arange(len(dz))
        cells, sources, sinks = np.arange(len(windows)) * channels * lanes, np.empty(lanes, np.int64), np.empty(lanes, np.int64)
        start = 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            for first in range(start * len(starts), end * len(starts), lanes):
                count = min(lanes, end * len(starts) - first)
                for lane in range(count):
                    sources[lane] = (first + lane) * outputs
                to_planes(dz, sources[:count], outputs, strip, lanes)
                for i in range(len(planes)):
                    planes[i] = 0
                for top in range(0, len(windows), _HEIGHT):
                    corners, places = offsets(windows, top, _HEIGHT), offsets(cells, top, _HEIGHT)
                    for channel in range(channels):
                        signed = load(strip, places, channel * lanes, lanes)
                        for term in range(ends[slot, channel, 1]):
                            if term == ends[slot, channel, 0]:
                                signed = subtract(0, signed)
                            accumulate(planes, corners, taps[slot, channel, term], signed, len(windows) - top)
                locate(sinks[:count], own_rows, dx.shape[1], starts, first)
                targets = offsets(sinks[:count], 0, lanes)
                for value in range(0, size, lanes):
                    accumulate(dx, targets, value, transpose(load(planes, spaced(lanes, lanes), value * lanes, lanes)), count)
            start = end

    return ternary_forward, ternary_backward
