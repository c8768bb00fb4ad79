"""The ternary convolution, by additions and subtractions alone.

Each channel adds its own few taps, so lanes cannot run over channels. They run over the pairs of one node: a group of
images is transposed into planes (values, lanes), where every term is one aligned load, and the result is transposed back.
"""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from hdm_kernels.contract import Array, Backward, Host, Index
from hdm_kernels.cpu import pointwise
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import accumulate, add, full, load, offsets, spaced, store, subtract, transpose, where_greater
from hdm_kernels.cpu.windows import crop, pad, pooled_places, run_end, tap_offsets
from hdm_kernels.geometry import Block
from hdm_kernels.jit import inline, kernel

_HEIGHT = 8  # windows summed side by side, to hide the latency of an addition
_STRIP = 16  # windows between transposes; a multiple of every vector width


class Packed(NamedTuple):
    block: Block
    places: Index  # (pixels,) offsets in the planes
    taps: Index  # (slots, channels, terms) offsets in the planes: those to add, then those to subtract
    counts: Index  # (slots, channels, 2) where each of the two kinds ends


def pack_ternary(cpu: Processor, block: Block, terms: Host) -> Packed:
    kinds = np.select([terms > 0, terms < 0], [0, 1], 2)
    terms = np.take_along_axis(terms, np.argsort(kinds, axis=2, kind="stable"), axis=2)
    taps = tap_offsets(block.window).ravel()[np.abs(terms) - 1]
    counts = np.stack([(kinds == 0).sum(axis=2), (kinds < 2).sum(axis=2)], axis=2)
    return Packed(block, pooled_places(block.window, (1, 1)) * cpu.lanes, taps * cpu.lanes, counts)


def ternary(cpu: Processor, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, Backward]:
    block, *tables = packed
    forward_kernel, backward_kernel = _kernels(cpu.lanes)
    size = prod(block.window.padded)
    planes, strip = cpu.empty((size + cpu.lanes) * cpu.lanes), cpu.empty(_STRIP * block.channels * cpu.lanes)
    y = cpu.empty(len(rows), prod(block.output))
    forward_kernel(pad(cpu, block.window, x), rows, slots, *tables, pointwise.floor(block.activation), planes, strip, y)
    pointwise.squash(block.activation, y)

    def backward(dy: Array, live: Index) -> Array:
        dz, dx = pointwise.activation_backward(block.activation, y, dy, live), cpu.empty(len(live), size)
        backward_kernel(dz, slots[live], *tables, planes, strip, dx)
        return crop(cpu, block.window, dx)

    return y, backward


@inline
def _to_planes(x: Host, starts: Index, first: int, count: int, planes: Host, lanes: int) -> None:
    """Transpose `count` values, from number `first` on, of the rows that begin at `starts`."""
    rows = offsets(starts, 0, lanes)
    for i in range(0, count, lanes):
        store(planes, spaced(lanes, lanes), i * lanes, transpose(load(x, rows, first + i, lanes)))


@inline
def _from_planes(planes: Host, x: Host, starts: Index, first: int, count: int, lanes: int) -> None:
    """Undo `_to_planes`. The end of a row spills into the next row, so rows must be filled from back to front."""
    rows = offsets(starts, 0, lanes)
    for i in range((count - 1) // lanes * lanes, -1, -lanes):
        store(x, rows, first + i, transpose(load(planes, spaced(lanes, lanes), i * lanes, lanes)))


@cache
def _kernels(lanes: int) -> tuple[Callable[..., None], Callable[..., None]]:
    @kernel
    def ternary_forward(  # fmt: skip
        x: Host, rows: Index, slots: Index, places: Index, taps: Index, counts: Index,
        floor: float, planes: Host, strip: Host, y: Host,
    ) -> None:  # fmt: skip
        channels = taps.shape[1]
        sources, sinks = rows * x.shape[1], np.arange(len(y)) * y.shape[1]
        start = 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots[: start + lanes], start)
            _to_planes(x, sources[start:end], 0, x.shape[1], planes, lanes)
            for first in range((len(places) - 1) // _STRIP * _STRIP, -1, -_STRIP):
                count = min(_STRIP, len(places) - first)
                for top in range(0, count, _HEIGHT):
                    corners = offsets(places, first + top, _HEIGHT)
                    for channel in range(channels):
                        total = full(0, _HEIGHT, 1, lanes)
                        plus, both = np.uint64(counts[slot, channel, 0]), np.uint64(counts[slot, channel, 1])
                        for term in range(plus):
                            total = add(total, load(planes, corners, taps[slot, channel, term], lanes))
                        for term in range(plus, both):
                            total = subtract(total, load(planes, corners, taps[slot, channel, term], lanes))
                        total = where_greater(floor, total, floor, total)
                        store(strip, spaced(channels * lanes, _HEIGHT), (top * channels + channel) * lanes, total)
                _from_planes(strip, y, sinks[start:end], first * channels, count * channels, lanes)
            start = end

    @kernel
    def ternary_backward(
        dz: Host, slots: Index, places: Index, taps: Index, counts: Index, planes: Host, strip: Host, dx: Host
    ) -> None:
        channels = taps.shape[1]
        sources, sinks = np.arange(len(dz)) * dz.shape[1], np.arange(len(dx)) * dx.shape[1]
        start = 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots[: start + lanes], start)
            for i in range(len(planes)):
                planes[i] = 0
            for first in range(0, len(places), _STRIP):
                count = min(_STRIP, len(places) - first)
                _to_planes(dz, sources[start:end], first * channels, count * channels, strip, lanes)
                for top in range(0, count, _HEIGHT):
                    corners = offsets(places, first + top, _HEIGHT)
                    for channel in range(channels):
                        signed = load(strip, spaced(channels * lanes, _HEIGHT), (top * channels + channel) * lanes, lanes)
                        for term in range(counts[slot, channel, 1]):
                            if term == counts[slot, channel, 0]:
                                signed = subtract(0, signed)
                            accumulate(planes, corners, taps[slot, channel, term], signed, count - top)
            _from_planes(planes, dx, sinks[start:end], 0, dx.shape[1], lanes)
            start = end

    return ternary_forward, ternary_backward
