"""The depthwise convolution. Lanes run along a row of the image, through one pixel's channels and into the next's.

So even one channel fills a vector, unless the window strides across. The input's gradient comes from the forward
kernel too: it is the convolution, with the kernel turned by half, of dz with zeros between and around its pixels.
"""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, ConvBackward, Index
from hdm_kernels.cpu import pointwise
from hdm_kernels.cpu.processor import Processor
from hdm_kernels.cpu.tiles import add, full, load, multiply_add, offsets, spaced, store, where_greater
from hdm_kernels.cpu.windows import Inputs, lattice, run_end
from hdm_kernels.geometry import Activation, Window
from hdm_kernels.jit import inline, kernel

_HEIGHT = 8  # runs summed side by side, to hide the latency of a multiply-add
_TAPS = 9  # in a tile of the weights' gradient


class _Layout(NamedTuple):
    """Where an image is copied on a canvas of zeros, and where the windows lie there.

    A run is a stretch of values that are adjacent on both sides of a step: a whole row, or with a stride one pixel.
    """

    canvas: int  # its size
    copies: Index  # where each run of the image goes
    places: Index  # where the first window of each run of the output lies
    taps: Index  # where each tap lies in a window


def depthwise(
    cpu: Processor,
    window: Window,
    activation: Activation,
    weights: Array,
    bias: Array,
    x: Array,
    rows: Index,
    slots: Index,
) -> tuple[Array, ConvBackward]:
    layout, convolve = _forward_layout(window), _forward_kernel(cpu.lanes)
    y = cpu.empty(len(rows), prod(window.grid) * window.image[2])
    convolve(layout, Inputs(x, rows, slots), weights, bias, pointwise.floor(activation), cpu.zeros(layout.canvas), y)
    pointwise.squash_rows(cpu, activation, y)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        dz = pointwise.activation_backward(activation, y, dy, live)
        inputs = Inputs(x, rows[live], slots[live])
        _gradient_kernel(cpu.lanes)(layout, inputs, dz, cpu.zeros(layout.canvas), d_weights, d_bias)
        if not need_dx:
            return None
        turned, dx = _backward_layout(window), cpu.empty(len(live), x.shape[1])
        gradients = Inputs(dz, np.arange(len(live)), inputs.slots)
        no_bias, no_floor = np.zeros_like(bias), pointwise.floor("identity")
        convolve(turned, gradients, weights, no_bias, no_floor, cpu.zeros(turned.canvas), dx)
        return dx

    return y, backward


def _runs(canvas: Window, counts: tuple[int, int], steps: tuple[int, int]) -> Index:
    """Return where each run starts, among `counts` pixels that lie `steps` apart."""
    return lattice(canvas, (counts[0], 1) if steps[1] == 1 else counts, steps)


def _offset(canvas: Window, row: int, column: int) -> int:
    _, width, channels = canvas.padded
    return (row * width + column) * channels


@cache
def _forward_layout(window: Window) -> _Layout:
    return _Layout(
        canvas=prod(window.padded),
        copies=_runs(window, window.image[:2], (1, 1)) + _offset(window, *window.padding),
        places=_runs(window, window.grid, window.stride),
        taps=lattice(window, window.size, (1, 1)),
    )


@cache
def _backward_layout(window: Window) -> _Layout:
    """Each dz lies at the corner of its window in the padded image, and an input finds them at minus the taps."""
    height, width, channels = window.padded
    above, before = window.size[0] - 1, window.size[1] - 1
    canvas = Window((above + height, before + width, channels))
    origin = _offset(canvas, above, before)
    return _Layout(
        canvas=prod(canvas.image),
        copies=origin + _runs(canvas, window.grid, window.stride),
        places=origin + _runs(canvas, window.image[:2], (1, 1)) + _offset(canvas, *window.padding),
        taps=-lattice(canvas, window.size, (1, 1)),
    )


@inline
def _copy_to_canvas(x: NDArray, row: int, copies: Index, canvas: NDArray, lanes: int) -> None:
    length = x.shape[1] // len(copies)
    whole = length // lanes * lanes
    for run in range(len(copies)):
        for i in range(0, whole, lanes):
            store(canvas, copies[run], i, load(x, row * x.shape[1] + run * length, i, lanes))
        for i in range(whole, length):
            canvas[np.uint64(copies[run] + i)] = x[row, np.uint64(run * length + i)]


@cache
def _forward_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def depthwise_forward(
        layout: _Layout, inputs: Inputs, weights: NDArray, bias: NDArray, floor: np.float32, canvas: NDArray, y: NDArray
    ) -> None:
        # `cyclic` has each tap's weights, and last the bias, repeated so that a vector can start at any channel.
        # A run's last vector spills into the next run, so the vectors go last to first.
        _, copies, places, taps = layout
        x, rows, slots = inputs
        channels, length = bias.shape[1], y.shape[1] // len(places)
        pitch = channels + lanes
        cyclic = np.empty((len(taps) + 1, pitch), np.float32)
        first_channels, cells = np.arange(0, length, lanes) % channels, np.arange(len(places)) * length
        for pair in range(len(rows)):
            slot = slots[pair]
            if pair == 0 or slot != slots[pair - 1]:
                for tap in range(len(taps) + 1):
                    values = weights[slot, tap] if tap < len(taps) else bias[slot]
                    for i in range(pitch):
                        cyclic[tap, i] = values[i] if i < channels else cyclic[tap, i - channels]
            _copy_to_canvas(x, rows[pair], copies, canvas, lanes)
            for top in range(0, len(places), _HEIGHT):
                corners, targets = offsets(places, top, _HEIGHT), offsets(cells, top, _HEIGHT)
                for vector in range(len(first_channels) - 1, -1, -1):
                    left, channel = vector * lanes, first_channels[vector]
                    total = add(full(-0.0, _HEIGHT, 1, lanes), load(cyclic, len(taps) * pitch, channel, lanes))
                    for tap in range(len(taps)):
                        weight = load(cyclic, tap * pitch, channel, lanes)
                        total = multiply_add(load(canvas, corners, left + taps[tap], lanes), weight, total)
                    store(y, targets, pair * y.shape[1] + left, where_greater(floor, total, floor, total))

    return depthwise_forward


@cache
def _gradient_kernel(lanes: int) -> Callable[..., None]:
    @kernel
    def depthwise_gradient(
        layout: _Layout, inputs: Inputs, dz: NDArray, canvas: NDArray, d_weights: NDArray, d_bias: NDArray
    ) -> None:
        # `sums` has a row for each tap, and last for the bias, with a column for each place along a run.
        # The columns of one channel are added up when a node's pairs are done.
        _, copies, places, taps = layout
        x, rows, slots = inputs
        channels, length = d_bias.shape[1], dz.shape[1] // len(places)
        pitch = length + lanes
        sums, tile_rows = np.empty((len(taps) + _TAPS, pitch), np.float32), spaced(pitch, _TAPS)
        start = 0
        while start < len(slots):
            slot, end = slots[start], run_end(slots, start)
            sums.fill(0)
            for pair in range(start, end):
                _copy_to_canvas(x, rows[pair], copies, canvas, lanes)
                for first in range(0, len(places), 2 * _HEIGHT):
                    for top in range(0, len(taps), _TAPS):
                        some = offsets(taps, top, _TAPS)
                        for left in range(0, length, lanes):
                            total = load(sums, tile_rows, top * pitch + left, lanes)
                            bias_total = load(sums, (len(sums) - 1) * pitch, left, lanes)
                            for run in range(first, min(len(places), first + 2 * _HEIGHT)):
                                gradient = load(dz, pair * dz.shape[1] + run * length, left, lanes)
                                total = multiply_add(load(canvas, some, places[run] + left, lanes), gradient, total)
                                bias_total = add(bias_total, gradient)
                            store(sums, tile_rows, top * pitch + left, total)
                            if top == 0:
                                store(sums, (len(sums) - 1) * pitch, left, bias_total)
            for tap in range(len(taps) + 1):
                source, target = (sums[tap], d_weights[slot, tap]) if tap < len(taps) else (sums[-1], d_bias[slot])
                for left in range(0, length, channels):
                    for channel in range(channels):
                        target[channel] += source[np.uint64(left + channel)]
            start = end

    return depthwise_gradient
