"""A block, forward and backward. A window that covers its whole image is a dense layer, and has other kernels.

The gradient of the input is a convolution too: of the gradient before the pool and the activation, spaced out by the
stride, with the weights turned round.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from hdm_kernels.contract import Array, ConvBackward, Index
from hdm_kernels.cuda import dense
from hdm_kernels.cuda.conv_places import convolve
from hdm_kernels.cuda.conv_taps import correlate
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import Kernel
from hdm_kernels.cuda.partial_sums import add_by_node
from hdm_kernels.cuda.pointwise import activation_backward
from hdm_kernels.cuda.tiling import Slide, Tiling, channel_width, plan
from hdm_kernels.cuda.unpooling import Output
from hdm_kernels.geometry import Block, Window


class Packed(NamedTuple):
    block: Block
    weights: Array  # (slots, channels, taps)
    bias: Array  # (slots, channels)
    slide: Slide | None  # over the places that the pools use; None for a dense layer
    output: Output


def pack_conv(block: Block, weights: Array, bias: Array) -> Packed:
    window, out = block.window, Output.of(block)
    if window.size == window.image[:2] and window.padding == (0, 0):
        return Packed(block, weights, bias, None, out)
    grid = out.height * out.pool_height, out.width * out.pool_width
    return Packed(block, weights, bias, Slide.of(window, grid, out.channels), out)


def repack_conv(packed: Packed) -> None:
    """Kernels lay the weights out as they stage them, so they read the originals."""


def conv(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index, training: bool) -> tuple[Array, ConvBackward]:
    """The backward pass also takes None for d_weights and d_bias, where the weights are fixed."""
    return (_sliding if packed.slide else _dense)(gpu, packed, x, rows, slots)


def _dense(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, ConvBackward]:
    weights, activation = packed.weights, packed.block.activation
    y = dense.multiply(gpu, weights, packed.bias, activation, x, rows, slots)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        dz = activation_backward(gpu, activation, y, dy, live)
        live_slots = slots[live]
        if d_weights is not None:
            dense.add_gradients(gpu, x, dz, rows[live], live_slots, d_weights, d_bias)
        if not need_dx:
            return None
        return dense.multiply(gpu, weights, None, "identity", dz, np.arange(len(live)), live_slots)

    return y, backward


def _sliding(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, ConvBackward]:
    block, weights, bias, slide, out = packed
    assert slide
    y = gpu.empty(len(rows), block.size)
    winners = gpu.empty(0 if block.pool == (1, 1) else y.size, dtype=np.uint8)
    forward = _launch(slide, block.pool, gpu.threads)
    _convolve(gpu, forward, slots, rows, out, (0, 0), x, weights, bias, y, winners, y)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        live_slots = slots[live]
        if d_weights is not None:
            _add_gradients(gpu, packed, live_slots, rows[live], live, (x, y, winners, dy), [d_weights, d_bias])
        if not need_dx:
            return None
        dx = gpu.empty(len(live), slide.height * slide.width * slide.depth)
        turned = _launch(_turned(slide), (1, 1), gpu.threads)
        _convolve(gpu, turned, live_slots, live, out, block.window.stride, dy, weights, bias, y, winners, dx)
        return dx

    return y, backward


@cache
def _turned(s: Slide) -> Slide:
    """Return the slide that gives the gradient of this one's input."""
    image = s.grid_height * s.stride_down, s.grid_width * s.stride_across, s.channels
    padding = s.window_height - 1 - s.top, s.window_width - 1 - s.left
    return Slide.of(Window(image, (s.window_height, s.window_width), (1, 1), padding), (s.height, s.width), s.depth)


class _Launch(NamedTuple):
    """What all launches of a kernel on one slide have in common."""

    kernel: Kernel
    slide: Slide
    tiling: Tiling
    blocks: tuple[int, int]  # of one job, along the grid's second and third axes


@cache
def _launch(slide: Slide, pool: tuple[int, int], threads: int, for_weights: bool = False) -> _Launch:
    tiling = plan(slide, pool, threads, for_weights)
    width = channel_width(slide.channels)
    groups = pieces(slide.channels, width)
    if for_weights:
        return _Launch(correlate(threads, width), slide, tiling, (tiling.parts, groups))
    return _Launch(convolve(threads, width), slide, tiling, (tiling.tiles, groups))


def _convolve(
    gpu: Gpu, launch: _Launch, slots: Index, rows: Index, out: Output, spacing: tuple[int, int], *arrays: Array
) -> None:
    """Launch `convolve`; `arrays` are those after its rows. A block takes fewer pairs where that fills the GPU."""
    kernel, slide, tiling, (tiles, groups) = launch
    jobs, row_table = gpu.jobs(slots, min(tiling.members, pieces(len(slots) * tiles * groups, gpu.sizes.busy)), rows)
    gpu.launch(kernel, (len(jobs), tiles, groups), slide, tiling, jobs, out, *spacing, row_table, *arrays)


def _add_gradients(
    gpu: Gpu, packed: Packed, slots: Index, rows: Index, live: Index, arrays: tuple, grads: list[Array]
) -> None:
    """Launch `correlate` on the live pairs, whose slots and rows these are; `arrays` are those after its rows."""
    kernel, slide, tiling, (parts, groups) = _launch(packed.slide, (1, 1), gpu.threads, True)

    def run(jobs: Array, row_table: Array, *sums: Array) -> None:
        tables = jobs, packed.output, gpu.table(live), row_table
        gpu.launch(kernel, (len(jobs), parts, groups), slide, tiling, *tables, *arrays, *sums)

    add_by_node(gpu, slots, rows, 1, parts * groups, grads, run)
