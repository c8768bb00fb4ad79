"""The ternary convolution, as an ordinary one whose weights happen to be -1, 0 or 1."""

import numpy as np
from numpy.typing import NDArray

from hdm_kernels.contract import Backward, ConvBackward, Index
from hdm_kernels.geometry import Block
from hdm_kernels.reference.conv import Packed, conv


def pack_ternary(block: Block, terms: NDArray) -> Packed:
    weights = np.zeros((*terms.shape[:2], block.window.taps))
    slot, channel, _ = used = np.nonzero(terms)
    np.add.at(weights, (slot, channel, np.abs(terms[used]) - 1), np.sign(terms[used]))
    return Packed(block, weights, np.zeros(terms.shape[:2]))


def ternary(packed: Packed, x: NDArray, rows: Index, slots: Index) -> tuple[NDArray, Backward]:
    y, backward = conv(packed, x, rows, slots, training=True)
    return y, lambda dy, live: backward(dy, live, np.zeros_like(packed.weights), np.zeros_like(packed.bias), True)


def local_binary(
    fixed: Packed, learned: Packed, x: NDArray, rows: Index, slots: Index, training: bool
) -> tuple[NDArray, ConvBackward]:
    middle, middle_backward = ternary(fixed, x, rows, slots)
    y, learned_backward = conv(learned, middle, np.arange(len(rows)), slots, training)

    def backward(dy: NDArray, live: Index, d_weights: NDArray, d_bias: NDArray, need_dx: bool) -> NDArray | None:
        d_middle = learned_backward(dy, live, d_weights, d_bias, need_dx)
        return middle_backward(d_middle, live) if need_dx else None

    return y, backward
