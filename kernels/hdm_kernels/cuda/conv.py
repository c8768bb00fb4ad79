"""A block, forward and backward. A window that covers its whole image is a dense layer, and has other kernels.

The backward pass first undoes the activation and the pool. The gradient of the input is then a convolution too: of that
result, spaced out by the stride, with the weights turned round.
"""

from math import prod
from typing import NamedTuple

import numpy as np

from hdm_kernels.contract import Array, ConvBackward, Index
from hdm_kernels.cuda import dense
from hdm_kernels.cuda.conv_places import convolve
from hdm_kernels.cuda.conv_taps import correlate
from hdm_kernels.cuda.gpu import Gpu, pieces
from hdm_kernels.cuda.language import ZERO, Bytes, Floats, Ints, Kernel, cuda, divide, unravel
from hdm_kernels.cuda.pointwise import CODES, IDENTITY, activation_backward, slope
from hdm_kernels.cuda.runs import add_by_node, cut
from hdm_kernels.cuda.tiling import Slide, channel_width, plan
from hdm_kernels.geometry import Block, Window


class Packed(NamedTuple):
    block: Block
    weights: Array  # (slots, channels, taps)
    bias: Array  # (slots, channels)
    slide: Slide | None  # over the places that the pools use; None for a dense layer


def pack_conv(block: Block, weights: Array, bias: Array) -> Packed:
    window, (height, width, channels) = block.window, block.output
    if window.size == window.image[:2] and window.padding == (0, 0):
        return Packed(block, weights, bias, None)
    return Packed(block, weights, bias, Slide.of(window, (height * block.pool[0], width * block.pool[1]), channels))


def repack_conv(packed: Packed) -> None:
    """Kernels lay the weights out as they stage them, so they read the originals."""


def conv(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index, training: bool) -> tuple[Array, ConvBackward]:
    """The backward pass also takes None for d_weights and d_bias, where the weights are fixed."""
    return (_sliding if packed.slide else _dense)(gpu, packed, x, rows, slots)


def _dense(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, ConvBackward]:
    block, weights, bias, _ = packed
    y = dense.multiply(gpu, weights, bias, block.activation, x, rows, slots)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        dz, own = activation_backward(gpu, block.activation, y, dy, live), slots[live]
        if d_weights is not None:
            dense.add_gradients(gpu, x, dz, rows[live], own, d_weights, d_bias)
        return dense.multiply(gpu, weights, None, "identity", dz, np.arange(len(live)), own) if need_dx else None

    return y, backward


def _sliding(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, ConvBackward]:
    block, _, _, slide = packed
    assert slide
    y, winners = _convolve(gpu, packed, x, rows, slots, turned=False)

    def unpooled(dy: Array, live: Index, spacing: tuple[int, int]) -> Array:
        if block.pool == spacing == (1, 1) and block.activation == "identity":
            return dy
        make = gpu.empty if spacing == (1, 1) else gpu.zeros
        dz = make(len(live), slide.grid_height * slide.grid_width * prod(spacing) * block.channels)
        sizes = *block.output, *block.pool, *spacing, CODES[block.activation]
        gpu.each(_unpool, dy.size, *sizes, gpu.asarray(live, np.int32), y, winners, dy, dz)
        return dz

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        dz, own = unpooled(dy, live, (1, 1)), slots[live]
        if d_weights is not None:
            _add_gradients(gpu, slide, x, dz, rows[live], own, [d_weights, d_bias])
        if not need_dx:
            return None
        if block.window.stride != (1, 1):
            dz = unpooled(dy, live, block.window.stride)
        return _convolve(gpu, packed._replace(slide=_turned(slide)), dz, np.arange(len(live)), own, turned=True)[0]

    return y, backward


def _turned(s: Slide) -> Slide:
    image = s.grid_height * s.stride_down, s.grid_width * s.stride_across, s.channels
    padding = s.window_height - 1 - s.top, s.window_width - 1 - s.left
    return Slide.of(Window(image, (s.window_height, s.window_width), (1, 1), padding), (s.height, s.width), s.depth)


def _convolve(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index, turned: bool) -> tuple[Array, Array]:
    """Return the output, and the winner of each pool. `turned` leaves out the bias, the pool and the activation."""
    block, weights, bias, slide = packed
    assert slide
    pool, activation = ((1, 1), IDENTITY) if turned else (block.pool, CODES[block.activation])
    tiling, width = plan(slide, pool, gpu.threads, False), channel_width(slide.channels)
    y = gpu.empty(len(rows), slide.grid_height * slide.grid_width // prod(pool) * slide.channels)
    winners, jobs = gpu.empty(0 if pool == (1, 1) else y.size, dtype=np.uint8), cut(slots, tiling.members)
    gpu.launch(
        convolve(gpu.threads, width),
        (len(jobs), tiling.tiles, pieces(slide.channels, width)),
        *(slide, tiling, turned, activation, *gpu.tables(jobs, rows), x, weights, bias, y, winners),
    )
    return y, winners


def _add_gradients(gpu: Gpu, slide: Slide, x: Array, dz: Array, rows: Index, slots: Index, grads: list[Array]) -> None:
    tiling, width = plan(slide, (1, 1), gpu.threads, True), channel_width(slide.channels)
    kernel, blocks = correlate(gpu.threads, width), (tiling.parts, pieces(slide.channels, width))

    def add(jobs: Array, own_rows: Array, *totals: Array) -> None:
        gpu.launch(kernel, (len(jobs) // 3, *blocks), slide, tiling, jobs, own_rows, x, dz, *totals)

    add_by_node(gpu, rows, slots, tiling.members, prod(blocks), grads, add)


@Kernel
def _unpool(
    count: int,
    height: int,
    width: int,
    channels: int,
    pool_height: int,
    pool_width: int,
    down: int,
    across: int,
    activation: int,
    live: Ints,
    y: Floats,
    winners: Bytes,
    dy: Floats,
    dz: Floats,
) -> None:
    # dy is (live, height, width, channels). dz has each pool's places, `down` and `across` apart. A thread writes one
    # channel of a whole pool, so it finds its place and its gradient once for all of them.
    for i in range(cuda.grid(1), count, cuda.gridsize(1)):
        line, cell, channel = unravel(i, width, channels)
        pair, within = divide(i, height * width * channels)
        source = live[pair] * height * width * channels + within
        gradient = dy[i] * slope(activation, y[source])
        winner = winners[source] if pool_height * pool_width > 1 else np.uint8(0)
        for row in range(pool_height):
            start = ((line * pool_height + row) * down * width + cell) * pool_width
            for column in range(pool_width):
                won = row * pool_width + column == winner
                dz[(start + column) * across * channels + channel] = gradient if won else ZERO
