"""The ternary convolution, by additions and subtractions alone, and the local binary convolution that is built on it.

Each channel adds its own few taps, so lanes cannot run over channels. They run over bands, where a term is one load.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Backward, ConvBackward, Index
from hdm_kernels.cpu import bands, conv, pointwise
from hdm_kernels.cpu.bands import SUM_HEIGHT, Bands, Products, Sums, to_planes
from hdm_kernels.cpu.conv_backward import Saved
from hdm_kernels.cpu.memory import arena
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.rows import take
from hdm_kernels.cpu.tiles import accumulate, load, offsets, spaced, subtract, transpose
from hdm_kernels.cpu.windows import Inputs, crop, locate, pad, run_end
from hdm_kernels.geometry import Block
from hdm_kernels.jit import kernel

_MIDDLE_FLOATS = 2**19  # computed again at a time; with fewer, two threads would mostly wait for the GIL
_bands_of = cache(Bands.of)


class Packed(NamedTuple):
    block: Block
    sums: Sums


def pack_ternary(cpu: Processor, block: Block, terms: NDArray) -> Packed:
    kinds = np.select([terms > 0, terms < 0], [0, 1], 2)
    terms = np.take_along_axis(terms.astype(np.int64), np.argsort(kinds, axis=2, kind="stable"), axis=2)
    ends = np.stack([(kinds == 0).sum(axis=2), (kinds < 2).sum(axis=2)], axis=2).astype(np.uint64)
    return Packed(
        block, Sums(_bands_of(block, cpu.lanes).taps[np.abs(terms) - 1], ends, pointwise.floor(block.activation))
    )


def ternary(cpu: Processor, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, Backward]:
    block, sums = packed
    own, outputs = _bands_of(block, cpu.lanes), conv.new_outputs(cpu, block, len(rows), training=False)
    compiled, arguments = bands.launch(own, cpu.lanes, Inputs(pad(cpu, block.window, x), rows, slots), outputs, sums)
    compiled(*arguments)
    y = outputs.y
    pointwise.squash(block.activation, y)

    def backward(dy: Array, live: Index) -> Array:
        dz, dx = (
            pointwise.activation_backward(block.activation, y, dy, live),
            cpu.zeros(len(live), prod(block.window.padded)),
        )
        planes, strip = (bands.new_planes(size, cpu.lanes) for size in (own.size, prod(block.output[1:])))
        _backward_kernel(cpu.lanes)(dz, slots[live], own, sums, planes, strip, dx)
        return crop(cpu, block.window, dx)

    return y, backward


def local_binary(
    cpu: Processor, fixed: Packed, learned: conv.Packed, x: Array, rows: Index, slots: Index, training: bool
) -> tuple[Array, ConvBackward]:
    """The middle layer is never stored. Few pairs get a gradient, and the backward pass computes it again for those."""
    block = learned.plan.block
    own = _bands_of(replace(fixed.block, pool=block.pool), cpu.lanes)
    y, winners, _ = outputs = conv.new_outputs(cpu, block, len(rows), training)
    _, tile = bands.product_tile(len(own.windows), block.channels, cpu.registers)
    inputs, products = (
        Inputs(pad(cpu, fixed.block.window, x), rows, slots),
        Products(learned.weights, learned.bias, tile),
    )
    compiled, arguments = bands.launch(own, cpu.lanes, inputs, outputs, fixed.sums, products)
    compiled(*arguments)
    pointwise.squash(block.activation, y)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        dx = cpu.empty(len(live) * need_dx, x.shape[1])
        step = max(1, _MIDDLE_FLOATS // fixed.block.size)
        for part in (slice(start, start + step) for start in range(0, len(live), step)):
            with arena:
                some, own_rows = live[part], np.arange(len(live[part]))
                middle, middle_backward = ternary(cpu, fixed, take(cpu, x, rows[some]), own_rows, slots[some])
                saved = Saved(middle, own_rows, slots[some], some, winners)
                d_middle = conv.backpropagate(cpu, learned, saved, y, dy[part], d_weights, d_bias, need_dx)
                if need_dx:
                    dx[part] = middle_backward(d_middle, own_rows)
        return dx if need_dx else None

    return y, backward


@cache
def _backward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def ternary_backward(
        dz: NDArray, slots: Index, layout: Bands, sums: Sums, planes: NDArray, strip: NDArray, dx: NDArray
    ) -> None:
        # dz -> strip (output width, channels, lanes) -> planes -> dx, where neighbouring bands overlap and are added.
        starts, size, windows, terms, ends = layout.starts, layout.size, layout.windows, sums.terms, sums.ends
        channels, outputs, own_rows = terms.shape[1], dz.shape[1] // len(starts), np.arange(len(dz))
        cells = np.arange(len(windows)) * channels * lanes
        sources, sinks = np.empty(lanes, np.int64), np.empty(lanes, np.int64)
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
                for top in range(0, len(windows), SUM_HEIGHT):
                    corners, places = offsets(windows, top, SUM_HEIGHT), offsets(cells, top, SUM_HEIGHT)
                    for channel in range(channels):
                        signed = load(strip, places, channel * lanes, lanes)
                        for term in range(ends[slot, channel, 1]):
                            if term == ends[slot, channel, 0]:
                                signed = subtract(0, signed)
                            accumulate(planes, corners, terms[slot, channel, term], signed, len(windows) - top)
                locate(sinks[:count], own_rows, dx.shape[1], starts, first)
                targets = offsets(sinks[:count], 0, lanes)
                for value in range(0, size, lanes):
                    accumulate(
                        dx, targets, value, transpose(load(planes, spaced(lanes, lanes), value * lanes, lanes)), count
                    )
            start = end

    return ternary_backward
