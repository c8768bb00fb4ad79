"""The ternary convolution, on the kernels of the ordinary one.

A GPU multiplies and adds as fast as it adds. A list of terms would need a load from shared memory for each, where the
ordinary kernel needs one for about five products, so that one does less work at any density above a fifth.
"""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Array, Backward, ConvBackward, Index
from hdm_kernels.cuda.conv import Packed, conv, pack_conv
from hdm_kernels.cuda.gpu import Gpu
from hdm_kernels.geometry import Block
from hdm_kernels.reference import ternary as plain


def pack_ternary(gpu: Gpu, block: Block, terms: NDArray) -> Packed:
    _, weights, bias = plain.pack_ternary(block, terms)
    return pack_conv(block, gpu.asarray(weights), gpu.asarray(bias))


def ternary(gpu: Gpu, packed: Packed, x: Array, rows: Index, slots: Index) -> tuple[Array, Backward]:
    y, backward = conv(gpu, packed, x, rows, slots, training=True)
    return y, lambda dy, live: backward(dy, live, None, None, True)


def local_binary(
    gpu: Gpu, fixed: Packed, learned: Packed, x: Array, rows: Index, slots: Index, training: bool
) -> tuple[Array, ConvBackward]:
    middle, first = ternary(gpu, fixed, x, rows, slots)
    y, second = conv(gpu, learned, middle, np.arange(len(rows)), slots, training)

    def backward(dy: Array, live: Index, d_weights: Array, d_bias: Array, need_dx: bool) -> Array | None:
        d_middle = second(dy, live, d_weights, d_bias, need_dx)
        return first(d_middle, live) if need_dx else None

    return y, backward
