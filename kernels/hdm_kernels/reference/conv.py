"""Convolution as a matrix product of windows, followed by the block's pool and activation."""

from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import ConvBackward, Index
from hdm_kernels.geometry import Block, Window
from hdm_kernels.reference.pointwise import activate
from hdm_kernels.reference.pool import max_pool
from hdm_kernels.reference.windows import unfold, unfold_backward


class Packed(NamedTuple):
    block: Block
    weights: NDArray  # (slots, channels, taps)
    bias: NDArray  # (slots, channels)


def pack_conv(block: Block, weights: NDArray, bias: NDArray) -> Packed:
    return Packed(block, weights, bias)


def repack_conv(packed: Packed) -> None:
    """There is nothing to catch up with: the packed arrays are the originals."""


def conv(packed: Packed, x: NDArray, rows: Index, slots: Index, training: bool) -> tuple[NDArray, ConvBackward]:
    block, weights, bias = packed
    window, places = block.window, prod(block.window.grid)

    def windows_of(pairs: Index) -> NDArray:
        return unfold(window, x[rows[pairs]]).reshape(len(pairs), places, window.taps)

    z = windows_of(np.arange(len(rows))) @ weights[slots].transpose(0, 2, 1) + bias[slots, None]
    tiles = Window((*window.grid, block.channels), block.pool, block.pool)
    pooled, pool_backward = max_pool(tiles, z.reshape(len(z), places * block.channels))
    y, activation_backward = activate(block.activation, pooled)

    def backward(dy: NDArray, live: Index, d_weights: NDArray, d_bias: NDArray, need_dx: bool) -> NDArray | None:
        dz = pool_backward(activation_backward(dy, live), live).reshape(len(live), places, block.channels)
        np.add.at(d_weights, slots[live], dz.transpose(0, 2, 1) @ windows_of(live))
        np.add.at(d_bias, slots[live], dz.sum(axis=1))
        return unfold_backward(window, dz @ weights[slots[live]]) if need_dx else None

    return y, backward
